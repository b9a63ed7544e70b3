package postgres

import (
	"slices"
	"strings"

	"writegate/classify"
)

// A command is a statement that is never a read. In a verb, "*" stands for the object's type.
type command struct {
	rating
	verb string
}

var commands = func() map[string]command {
	byKind := map[string]command{}
	add := func(kind classify.Kind, reason, entries string) {
		for entry := range strings.SplitSeq(entries, ",") {
			words := strings.Fields(entry)
			byKind[words[0]+"Stmt"] = command{rating{kind, reason}, strings.Join(words[1:], " ")}
		}
	}
	add(classify.Schema, "changes the schema", `Create CREATE TABLE, CreateTableAs CREATE *, AlterTable ALTER *,
		Drop DROP *, Rename ALTER *, AlterObjectSchema ALTER *, View CREATE VIEW, Index CREATE INDEX,
		CreateSchema CREATE SCHEMA, CreateSeq CREATE SEQUENCE, AlterSeq ALTER SEQUENCE, CreateDomain CREATE DOMAIN,
		AlterDomain ALTER DOMAIN, CompositeType CREATE TYPE, CreateEnum CREATE TYPE, AlterEnum ALTER TYPE,
		CreateRange CREATE TYPE, Define CREATE *, AlterCollation ALTER COLLATION, CreateStats CREATE STATISTICS,
		AlterStats ALTER STATISTICS, Comment COMMENT, ReplicaIdentity ALTER TABLE,
		AlterTSDictionary ALTER TEXT SEARCH DICTIONARY, AlterTSConfiguration ALTER TEXT SEARCH CONFIGURATION`)
	add(classify.Schema, "removes every row of a table", `Truncate TRUNCATE`)
	add(classify.Schema, "is maintenance that rewrites or locks data", `Vacuum VACUUM, Cluster CLUSTER, Reindex REINDEX,
		RefreshMatView REFRESH MATERIALIZED VIEW`)
	add(classify.Unknown, "calls a procedure, which may write", `Call CALL`)
	add(classify.Unknown, "sends a notification to other sessions", `Notify NOTIFY`)
	add(classify.Admin, "runs inline code, which can do anything", `Do DO`)
	add(classify.Admin, "defines code that later statements run", `CreateFunction CREATE FUNCTION, AlterFunction ALTER *,
		CreateTrig CREATE TRIGGER, CreateEventTrig CREATE EVENT TRIGGER, AlterEventTrig ALTER EVENT TRIGGER,
		Rule CREATE RULE, CreateCast CREATE CAST, CreateConversion CREATE CONVERSION, CreateTransform CREATE TRANSFORM,
		CreatePLang CREATE LANGUAGE, CreateAm CREATE ACCESS METHOD, CreateOpClass CREATE OPERATOR CLASS,
		CreateOpFamily CREATE OPERATOR FAMILY, AlterOpFamily ALTER OPERATOR FAMILY, AlterOperator ALTER OPERATOR,
		AlterType ALTER TYPE, Load LOAD`)
	add(classify.Admin, changesAccess, `CreateRole CREATE ROLE, AlterRole ALTER ROLE, AlterRoleSet ALTER ROLE,
		DropRole DROP ROLE, Grant GRANT, GrantRole GRANT, AlterDefaultPrivileges ALTER DEFAULT PRIVILEGES,
		AlterOwner ALTER *, ReassignOwned REASSIGN OWNED, DropOwned DROP OWNED, CreatePolicy CREATE POLICY,
		AlterPolicy ALTER POLICY, SecLabel SECURITY LABEL`)
	add(classify.Admin, "changes an extension", `CreateExtension CREATE EXTENSION, AlterExtension ALTER EXTENSION,
		AlterExtensionContents ALTER EXTENSION, AlterObjectDepends ALTER *`)
	add(classify.Admin, administers, `AlterSystem ALTER SYSTEM, CheckPoint CHECKPOINT, Createdb CREATE DATABASE,
		AlterDatabase ALTER DATABASE, AlterDatabaseSet ALTER DATABASE, AlterDatabaseRefreshColl ALTER DATABASE,
		Dropdb DROP DATABASE, CreateTableSpace CREATE TABLESPACE, DropTableSpace DROP TABLESPACE,
		AlterTableSpaceOptions ALTER TABLESPACE, AlterTableMoveAll ALTER *`)
	add(classify.Admin, "links the database to other servers or to files", `CreateFdw CREATE FOREIGN DATA WRAPPER,
		AlterFdw ALTER FOREIGN DATA WRAPPER, CreateForeignServer CREATE SERVER, AlterForeignServer ALTER SERVER,
		CreateForeignTable CREATE FOREIGN TABLE, ImportForeignSchema IMPORT FOREIGN SCHEMA,
		CreateUserMapping CREATE USER MAPPING, AlterUserMapping ALTER USER MAPPING, DropUserMapping DROP USER MAPPING,
		CreatePublication CREATE PUBLICATION, AlterPublication ALTER PUBLICATION,
		CreateSubscription CREATE SUBSCRIPTION, AlterSubscription ALTER SUBSCRIPTION, DropSubscription DROP SUBSCRIPTION`)
	return byKind
}()

const (
	changesAccess = "changes roles or who may do what"
	administers   = "administers the server"
)

var (
	standaloneCommands = set(`CallStmt DoStmt ClusterStmt ReindexStmt CreatedbStmt DropdbStmt AlterDatabaseStmt
		AlterSystemStmt CreateTableSpaceStmt DropTableSpaceStmt CreateSubscriptionStmt AlterSubscriptionStmt
		DropSubscriptionStmt VacuumStmt`)
	// schemaObjects may be created, changed and dropped by a schema change; codeObjects only dropped.
	schemaObjects = set(`TABLE VIEW MATVIEW INDEX SEQUENCE SCHEMA TYPE DOMAIN COLLATION STATISTIC_EXT COLUMN ATTRIBUTE
		TABCONSTRAINT DOMCONSTRAINT TSCONFIGURATION TSDICTIONARY`)
	codeObjects     = set(`FUNCTION PROCEDURE ROUTINE AGGREGATE OPERATOR TRIGGER RULE CAST FOREIGN_TABLE`)
	relationObjects = set(`TABLE VIEW MATVIEW INDEX SEQUENCE FOREIGN_TABLE`)
	accessChanges   = set(`AT_ChangeOwner AT_EnableRowSecurity AT_DisableRowSecurity AT_ForceRowSecurity
		AT_NoForceRowSecurity`)
	objectNames = strings.NewReplacer("MATVIEW", "MATERIALIZED VIEW", "STATISTIC_EXT", "STATISTICS",
		"TABCONSTRAINT", "TABLE", "DOMCONSTRAINT", "DOMAIN", "ATTRIBUTE", "TYPE", "FDW", "FOREIGN DATA WRAPPER",
		"FOREIGN_SERVER", "SERVER", "OPCLASS", "OPERATOR CLASS", "OPFAMILY", "OPERATOR FAMILY",
		"LARGEOBJECT", "LARGE OBJECT", "TS", "TEXT SEARCH ", "_", " ")
)

// objectType gives the type of object that a command works on, if it has a choice.
func objectType(n *node) string {
	for _, field := range []string{"removeType", "renameType", "objectType", "objtype", "kind"} {
		if name, ok := strings.CutPrefix(n.str(field), "OBJECT_"); ok {
			if name == "COLUMN" && n.has("relationType") {
				return strings.TrimPrefix(n.str("relationType"), "OBJECT_")
			}
			return name
		}
	}
	return ""
}

func commandVerb(n *node) string {
	entry, known := commands[n.kind]
	switch {
	case !known:
		return "UNKNOWN"
	case n.is("VacuumStmt") && !n.has("is_vacuumcmd"):
		return "ANALYZE"
	case entry.verb == "GRANT" && !n.has("is_grant"):
		return "REVOKE"
	case n.has("is_procedure"):
		return "CREATE PROCEDURE"
	}
	return strings.Replace(entry.verb, "*", objectNames.Replace(objectType(n)), 1)
}

func isStandalone(n *node) bool {
	concurrent := func(n *node) bool { return n.field == "concurrent" }
	return standaloneCommands[n.kind] || !n.is("RefreshMatViewStmt") && n.contains(concurrent)
}

// command judges a statement that is neither a query nor a write of rows, wherever it stands.
func (w *walker) command(n *node) {
	if n.is("VariableSetStmt") {
		// Inside a command it is a clause, which sets nothing in this session.
		if name := lower(n.str("name")); !w.inCommand || name == guardSetting || name == defaultGuardSetting {
			w.nestedSet(n)
		}
		return
	}
	entry, known := commands[n.kind]
	if !known {
		entry.rating = rating{classify.Unknown, "holds a command that is not known to be harmless here"}
	}
	w.effect(entry.kind, entry.reason)
	w.commandDetails(n)
	inCommand := w.inCommand
	w.inCommand = known
	w.walkKids(n)
	w.inCommand = inCommand
}

func (w *walker) nestedSet(n *node) {
	if n.str("kind") == "VAR_SET_MULTI" || n.str("kind") == "VAR_RESET_ALL" {
		w.forbid("transaction modes and RESET ALL must be statements of their own")
		return
	}
	w.variableSet(n)
}

func (w *walker) commandDetails(n *node) {
	switch object := objectType(n); {
	case object == "" || n.is("CommentStmt"):
	case n.is("DefineStmt") && (object == "TYPE" || codeObjects[object]):
		w.effect(classify.Admin, commands["CreateFunctionStmt"].reason)
	case !schemaObjects[object] && (!n.is("DropStmt") || !codeObjects[object]):
		w.effect(classify.Admin, "changes an object of the type "+objectNames.Replace(object))
	case n.is("DropStmt") && relationObjects[object]:
		for _, name := range n.list("objects") {
			w.name(name.dotted("items"))
		}
	}
	if n.has("authrole") || slices.ContainsFunc(n.list("cmds"), func(c node) bool { return accessChanges[c.str("subtype")] }) {
		w.effect(classify.Admin, changesAccess)
	}
	if n.str("newschema") == "pg_catalog" || n.is("RenameStmt") && n.str("subname") == "pg_catalog" {
		w.effect(classify.Admin, "changes the system's schema")
	}
	switch n.kind {
	case "RefreshMatViewStmt":
		for _, r := range w.findRelations(n.get("relation").relationName()) {
			if r.Kind == MaterializedView {
				w.use(&r.object)
			}
		}
	case "RenameStmt", "AlterObjectSchemaStmt":
		w.useRenamed(n)
	case "CallStmt", "DoStmt":
		w.traits |= classify.Settings
	}
}
