package mysql

import (
	"slices"
	"strings"

	"writegate/classify"
)

func (v value) is(texts ...string) bool { return v.form != computed && slices.Contains(texts, v.text) }

// assign judges setting a system variable.
func (p *parser) assign(name string, reach scope, v value) {
	// The server ignores accents in these names, and may ignore a qualifier.
	plain := fold(strings.TrimRight(name[strings.LastIndexByte(name, '.')+1:], " "))
	switch {
	case plain == "transaction_read_only", plain == "tx_read_only":
		p.assignReadOnly(reach, v)
	case reach == globalScope:
		p.raise(classify.Admin, "changes "+name+" for the whole server")
	case p.claimsMemory(plain, v):
		p.raise(classify.Admin, classify.MemoryReason(name))
	case p.ownRule(plain, reach, v):
	case (name == "foreign_key_checks" || name == "unique_checks") && p.turnsOn(v):
	case readSettings[name], p.c.settings[name]:
	case adminSettings[plain]:
		p.raise(classify.Admin, "sets "+name+", which changes how the server logs or stores writes")
	default:
		p.raise(classify.Unknown, "sets "+name+", which is not known to be harmless (if it is, an operator can list it under read_settings)")
	}
}

// ownRule judges the variables whose values matter, and reports whether name is one.
func (p *parser) ownRule(name string, reach scope, v value) bool {
	switch name {
	case "autocommit":
		p.traits |= classify.Autocommit
		return true
	case "sql_mode":
		p.assignMode(reach, v)
	case "character_set_client", "character_set_connection", "collation_connection":
		p.assignCharset(name, reach, v)
	case "transaction_isolation", "tx_isolation":
		p.assignIsolation(reach, v)
	case "completion_type":
		if !v.is("0", "no_chain") {
			p.refuse(classify.Forbidden, "completion_type cannot be changed, since the proxy must see where transactions end; use COMMIT AND CHAIN")
		}
	case "resultset_metadata", "path":
		if name == "path" || !v.is("full") {
			p.refuse(classify.Forbidden, name+" cannot be changed, since the proxy depends on it")
		}
	case "default_storage_engine", "default_tmp_storage_engine", "storage_engine":
		if v.form == computed || foreignEngines[v.text] {
			p.raise(classify.Admin, "picks a storage engine that may reach the server's files or another server")
		}
	default:
		return false
	}
	p.particular = true
	return true
}

// turnsOn reports whether the value is a literal for ON. The verdict then depends on it.
func (p *parser) turnsOn(v value) bool {
	p.particular = true
	return v.form == numeric && v.text == "1" || v.form == literal && v.is("on", "true")
}

func (p *parser) assignReadOnly(reach scope, v value) {
	if !p.turnsOn(v) || reach > unstatedScope {
		p.refuse(classify.Forbidden, "the proxy keeps the session read-only, and lifts that by itself for each permitted write; send the write as it is")
		return
	}
	p.out.Access = classify.ReadOnly
	p.assignCharacteristic(reach)
}

func (p *parser) assignIsolation(reach scope, v value) {
	if !v.is("read-uncommitted", "read-committed", "repeatable-read", "0", "1", "2") {
		reason := "may ask for SERIALIZABLE, in which reads lock rows"
		if v.is("serializable", "3") {
			reason = serializable
		}
		p.raise(classify.Edit, reason)
	}
	p.assignCharacteristic(reach)
}

func (p *parser) assignCharacteristic(reach scope) {
	switch {
	case reach == sessionScope:
		p.out.Control = classify.SetSession
	case reach == unstatedScope && p.out.Control == classify.NoControl:
		p.out.Control = classify.SetTransaction
	}
}

// assignMode follows a literal sql_mode. A computed one is read back from the server afterwards.
func (p *parser) assignMode(reach scope, v value) {
	var mode classify.Mode
	if v.form == literal {
		var err error
		if mode, err = ParseMode(upperASCII(v.text)); err != nil {
			p.refuse(classify.Forbidden, err.Error())
		}
	}
	if reach == statementScope {
		// The statement has been read by then, but what it prepares or executes has not.
		p.overridesLexing = true
		return
	}
	p.traits |= classify.Relexes
	if p.after.modeUnknown = v.form != literal; v.form == literal {
		p.after.mode = mode
	}
}

// assignCharset is like assignMode. The connection's character set matters as well, since MariaDB
// converts the body of a PREPARE to it.
func (p *parser) assignCharset(name string, reach scope, v value) {
	set := p.after.charset
	if v.form == literal {
		charsetName, _, _ := strings.Cut(v.text, "_")
		var err error
		if charsetName == "uca1400" {
			charsetName = "utf8mb4"
		}
		if set, err = findCharset(charsetName); err != nil {
			p.refuse(classify.Forbidden, err.Error())
			return
		}
	}
	if reach == statementScope {
		p.overridesLexing = true
		return
	}
	p.traits |= classify.Relexes
	switch {
	case name == "character_set_client":
		p.after.charset, p.after.charsetUnknown = set, v.form != literal
	case v.form != literal:
		p.after.charsetUnknown = true
	}
}
