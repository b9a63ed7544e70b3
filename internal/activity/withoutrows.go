package activity

import "slices"

// WithoutRows gives the entry with no value that was read from the database.
func (e *Entry) WithoutRows() Entry {
	bare := *e
	bare.RowsHidden, bare.Output, bare.RowWarnings = e.Output != nil || len(e.RowWarnings) > 0, nil, nil
	bare.Warnings = slices.DeleteFunc(slices.Clone(e.Warnings), func(w string) bool { return slices.Contains(e.RowWarnings, w) })
	bare.Statements, bare.Original = slices.Clone(e.Statements), slices.Clone(e.Original)
	for _, statements := range [][]Statement{bare.Statements, bare.Original} {
		for i, s := range statements {
			if s.Impact != nil && s.Impact.Sample != nil {
				statements[i].Impact = new(*s.Impact)
				statements[i].Impact.Sample, bare.RowsHidden = nil, true
			}
		}
	}
	return bare
}
