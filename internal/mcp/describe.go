package mcp

import (
	"context"

	"writegate/classify"
	"writegate/internal/agent"
)

type describeInput struct {
	Table string `json:"table,omitempty" jsonschema:"A table or view, as the list spells it. Leave it out to list them all. Part of a name lists those that contain it"`
}

// schemaQueries each take one text. The first of details gives no rows unless that text names a table.
type schemaQueries struct {
	list    string
	details []string
}

var schemas = map[classify.Dialect]schemaQueries{
	classify.Postgres: {
		list: `SELECT c.oid::regclass::text AS "table",
			CASE c.relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' WHEN 'f' THEN 'foreign table' ELSE 'table' END AS kind,
			obj_description(c.oid, 'pg_class') AS comment
			FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
			WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition AND n.nspname !~ '^(pg_|information_schema$)'
			AND has_schema_privilege(n.oid, 'USAGE') AND strpos(lower(c.oid::regclass::text), lower($1::text)) > 0 ORDER BY 1`,
		details: []string{
			`SELECT a.attname AS "column", format_type(a.atttypid, a.atttypmod) AS type, CASE WHEN a.attnotnull THEN 'NO' ELSE 'YES' END AS nullable,
				CASE WHEN a.attidentity <> '' THEN 'identity' ELSE pg_get_expr(d.adbin, d.adrelid) END AS "default", col_description(a.attrelid, a.attnum) AS comment
				FROM pg_attribute a LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
				WHERE a.attrelid = ` + postgresTable + ` AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum`,
			`SELECT pg_get_indexdef(indexrelid) AS index FROM pg_index WHERE indrelid = ` + postgresTable + ` ORDER BY 1`,
			`SELECT conrelid::regclass::text AS "table", conname AS "constraint", pg_get_constraintdef(oid) AS definition
				FROM pg_constraint WHERE ` + postgresTable + ` IN (conrelid, confrelid) AND contype <> 'n' ORDER BY 1, 2`,
		},
	},
	classify.MySQL: {
		list: `SELECT table_name AS 'table', lower(table_type) AS kind, table_comment AS comment FROM information_schema.tables
			WHERE table_schema = database() AND locate(lower(?), lower(table_name)) > 0 ORDER BY 1`,
		details: []string{
			`SELECT column_name AS 'column', column_type AS type, is_nullable AS nullable, column_default AS 'default', extra AS extra, column_comment AS comment
				FROM information_schema.columns WHERE table_schema = database() AND table_name = ? ORDER BY ordinal_position`,
			`SELECT index_name AS 'index', if(non_unique, 'NO', 'YES') AS 'unique', group_concat(column_name ORDER BY seq_in_index) AS 'columns'
				FROM information_schema.statistics WHERE table_schema = database() AND table_name = ? GROUP BY index_name, non_unique ORDER BY 1`,
			`SELECT table_name AS 'table', constraint_name AS foreign_key, column_name AS 'column', referenced_table_name AS referenced_table, referenced_column_name AS referenced_column
				FROM information_schema.key_column_usage WHERE table_schema = database() AND referenced_table_name IS NOT NULL
				AND ? IN (table_name, referenced_table_name) ORDER BY 1, 2, ordinal_position`,
		},
	},
}

// postgresTable finds a table by the list's spelling or by its full name. Unlike to_regclass, it takes any text without an error.
const postgresTable = `(SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')
	AND $1::text IN (c.oid::regclass::text, n.nspname || '.' || c.relname) LIMIT 1)`

func (s *server) describe(ctx context.Context, in describeInput) (string, error) {
	queries := schemas[s.client.Dialect()]
	var out agent.Output
	if in.Table == "" {
		return s.list(ctx, queries, "", "")
	}
	for _, query := range queries.details {
		if err := s.client.Read(ctx, &out, query, in.Table); err != nil {
			return "", s.explain(ctx, err)
		}
		if len(out.Results[0].Rows) == 0 {
			return s.list(ctx, queries, in.Table, "No table has exactly that name. These contain it:\n")
		}
	}
	return out.String(), nil
}

func (s *server) list(ctx context.Context, queries schemaQueries, part, heading string) (string, error) {
	var out agent.Output
	if err := s.client.Read(ctx, &out, queries.list, part); err != nil {
		return "", s.explain(ctx, err)
	}
	if out.Cut {
		return heading + out.String() + "To narrow the list, give part of a name as table.", nil
	}
	return heading + out.String(), nil
}
