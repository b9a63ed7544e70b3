package impact

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"writegate/classify"
)

// Irreversible reports each write of the request that targets a table which cannot roll back, or may not.
func Irreversible(ctx context.Context, job Job, report func(part, statement int)) error {
	if job.Dialect != classify.MySQL {
		return nil
	}
	job.Timeout = max(job.Timeout, graceTime)
	p := newPreview(ctx, job)
	defer p.close()
	database := "" // set once the request has changed it
	otherEngine := false
	for i, statement := range p.statements() {
		if statement.Kind == classify.Read && !statement.Is(classify.Relexes) {
			continue
		}
		s := p.read(i)
		if statement.Control == classify.Execute {
			s = p.body(statement)
		}
		if statement.Is(classify.Diagnostic) {
			return errDiagnostic
		}
		if s.code.starts("use") {
			database = s.code.at(1).name
		}
		otherEngine = otherEngine || statement.Kind == classify.Schema && namesOtherEngine(s.code)
		w := parseWrite(s, classify.MySQL)
		if w == nil {
			continue
		}
		for i, r := range w.tables {
			if len(r.name) == 1 && database != "" {
				w.tables[i].name = []string{database, r.name[0]}
			}
		}
		if !otherEngine && statement.Storage == classify.Transactional && p.allInnoDB(w) {
			continue
		}
		targets, err := p.targets(w)
		if err != nil && !errors.Is(err, errNoTable) {
			return fmt.Errorf("cannot tell whether the write can be rolled back: %s", explain(err))
		}
		if otherEngine || slices.ContainsFunc(targets, func(t target) bool { return t.irreversible }) {
			report(p.part, i)
		}
	}
	return nil
}

// allInnoDB confirms what the catalog says of a write's tables with one query each, where describing a table
// takes many. SHOW also sees a temporary table.
func (p *preview) allInnoDB(w *write) bool {
	for _, r := range w.tables {
		if len(r.name) == 0 {
			return false
		}
		created, err := p.lookup("SHOW CREATE TABLE %s", p.quote(r.name...))
		if err != nil || len(created) != 1 || len(created[0]) != 2 { // a view has four columns
			return false
		}
		if engines := tableEngine.FindAllStringSubmatch(created[0][1], 2); len(engines) != 1 || engines[0][1] != "InnoDB" {
			return false
		}
	}
	return true
}

// namesOtherEngine spots DDL that may make a table which the catalog does not show yet.
func namesOtherEngine(c code) bool {
	_, engine := c.cut("engine")
	name := engine.from(1).skip("=").at(0)
	return name.isName() && !strings.EqualFold(name.name, "InnoDB")
}
