package impact

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"writegate/classify"
)

// Irreversible reports whether some write of the request targets a table that cannot roll back.
func Irreversible(ctx context.Context, job Job) (bool, error) {
	if job.Dialect != classify.MySQL {
		return false, nil
	}
	job.Timeout = max(job.Timeout, graceTime)
	p := newPreview(ctx, job)
	defer p.close()
	database := "" // set once the request has changed it
	for i, statement := range p.statements() {
		if statement.Kind == classify.Read && !statement.Is(classify.Relexes) {
			continue
		}
		s := p.read(i)
		if statement.Control == classify.Execute {
			s = p.body(statement)
		}
		if statement.Is(classify.Diagnostic) {
			return false, errDiagnostic
		}
		if s.code.starts("use") {
			database = s.code.at(1).name
		}
		if statement.Kind == classify.Schema && namesOtherEngine(s.code) && len(job.Request.Parts[p.part].Verdict.Statements) > i+1 {
			return true, nil
		}
		w := parseWrite(s, classify.MySQL)
		if w == nil {
			continue
		}
		for i, r := range w.tables {
			if len(r.name) == 1 && database != "" {
				w.tables[i].name = []string{database, r.name[0]}
			}
		}
		targets, err := p.targets(w)
		if err != nil && !errors.Is(err, errNoTable) {
			return false, fmt.Errorf("cannot tell whether the write can be rolled back: %s", explain(err))
		}
		if slices.ContainsFunc(targets, func(t target) bool { return t.irreversible }) {
			return true, nil
		}
	}
	return false, nil
}

// namesOtherEngine spots DDL that may make a table which the catalog does not show yet.
func namesOtherEngine(c code) bool {
	_, engine := c.cut("engine")
	name := engine.from(1).skip("=").at(0)
	return name.isName() && !strings.EqualFold(name.name, "InnoDB")
}
