package postgres

import (
	"slices"
	"strconv"

	"writegate/classify"
)

const (
	// openForWriting is INV_WRITE, in lo_open's mode.
	openForWriting  = 0x20000
	opensForWriting = "calls lo_open() with a mode that may allow writing"
)

// openLargeObject judges lo_open(object, mode). A mode that the client binds is left for WithMode.
func (w *walker) openLargeObject(args []node) {
	if w.vouches("pg_catalog", "lo_open") {
		return
	}
	if len(args) == 2 {
		if w.opensForReading(&args[1]) {
			return
		}
		param := w.uncast(&args[1], "int4")
		number, err := strconv.Atoi(param.str("number"))
		if param.is("ParamRef") && err == nil && w.nested == 0 && (w.modeParam == 0 || w.modeParam == number) {
			w.modeParam = number
			return
		}
	}
	w.raise(classify.Unknown, opensForWriting)
}

// opensForReading reports whether an expression is a literal mode without INV_WRITE.
func (w *walker) opensForReading(n *node) bool {
	mode, known := w.integer(n)
	// The manual's spelling is x'40000'::int.
	if bits := w.uncast(n, "int4").str("bsval"); len(bits) > 1 && bits[0] == 'x' {
		value, err := strconv.ParseUint(bits[1:], 16, 31)
		mode, known = value, err == nil
	}
	return known && mode&openForWriting == 0
}

// WithMode completes the verdict on a prepared statement once its values are bound. integer gives
// the value of a parameter, counted from 1, and reports whether it is an integer.
func WithMode(verdict *classify.Verdict, integer func(param int) (int64, bool)) *classify.Verdict {
	if len(verdict.Statements) != 1 || verdict.Statements[0].ModeParam == 0 || verdict.Kind >= classify.Unknown {
		return verdict
	}
	if mode, known := integer(verdict.Statements[0].ModeParam); known && mode&openForWriting == 0 {
		return verdict
	}
	raised := *verdict
	raised.Kind, raised.Reason, raised.Statements = classify.Unknown, opensForWriting, slices.Clone(verdict.Statements)
	s := &raised.Statements[0]
	s.Kind, s.Reason, s.Traits = raised.Kind, raised.Reason, s.Traits&^(classify.Unfenced|classify.Rowless)
	return &raised
}
