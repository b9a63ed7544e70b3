package locks

import (
	"errors"
	"math"
	"strconv"
)

// Unlimited is the number of rows that stands for no bound.
const Unlimited int64 = math.MaxInt64

const unlimitedWord = "unlimited"

var errLimit = errors.New(`a bound on rows is a whole number that is not negative, or "unlimited"`)

// Limit is a bound on rows as a person gives it. The zero Limit is one that was not given.
type Limit struct {
	Rows  int64
	Given bool
}

// LimitOf gives the limit of so many rows, which may be Unlimited.
func LimitOf(rows int64) Limit { return Limit{Rows: rows, Given: true} }

func (l Limit) or(rows int64) int64 {
	if l.Given {
		return l.Rows
	}
	return rows
}

// ParseLimit reads a number of rows, or "unlimited".
func ParseLimit(text string) (Limit, error) {
	if text == unlimitedWord {
		return LimitOf(Unlimited), nil
	}
	rows, err := strconv.ParseInt(text, 10, 64)
	if err != nil || rows < 0 {
		return Limit{}, errLimit
	}
	return LimitOf(rows), nil
}

// MarshalJSON writes a number, or the string "unlimited".
func (l Limit) MarshalJSON() ([]byte, error) {
	if l.Rows == Unlimited {
		return strconv.AppendQuote(nil, unlimitedWord), nil
	}
	return strconv.AppendInt(nil, l.Rows, 10), nil
}

// UnmarshalJSON reads what MarshalJSON writes. null is a limit that was not given.
func (l *Limit) UnmarshalJSON(text []byte) (err error) {
	switch string(text) {
	case "null":
		*l = Limit{}
	case strconv.Quote(unlimitedWord):
		*l = LimitOf(Unlimited)
	default:
		*l, err = ParseLimit(string(text))
	}
	return err
}
