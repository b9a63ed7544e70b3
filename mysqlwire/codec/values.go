package codec

import (
	"math"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// Value is a parameter or a cell in the binary protocol.
type Value struct {
	Kind           byte
	Unsigned, Null bool
	// Long says that data came by COM_STMT_SEND_LONG_DATA.
	Long bool
	// Data has no length in front.
	Data []byte
}

// IsNumber reports whether the server takes a parameter for a number.
func (v *Value) IsNumber() bool {
	return FixedSize(v.Kind) > 0 || v.Kind == mysql.MYSQL_TYPE_DECIMAL || v.Kind == mysql.MYSQL_TYPE_NEWDECIMAL
}

// FixedSize is the size of a type's values, or 0 if each carries its own.
func FixedSize(kind byte) uint64 {
	switch kind {
	case mysql.MYSQL_TYPE_TINY:
		return 1
	case mysql.MYSQL_TYPE_SHORT, mysql.MYSQL_TYPE_YEAR:
		return 2
	case mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_INT24, mysql.MYSQL_TYPE_FLOAT:
		return 4
	case mysql.MYSQL_TYPE_LONGLONG, mysql.MYSQL_TYPE_DOUBLE:
		return 8
	}
	return 0
}

func isDate(kind byte) bool {
	return kind == mysql.MYSQL_TYPE_DATE || kind == mysql.MYSQL_TYPE_DATETIME || kind == mysql.MYSQL_TYPE_TIMESTAMP
}

// IsBlob reports whether a type is one of the BLOB types.
func IsBlob(kind byte) bool {
	return kind >= mysql.MYSQL_TYPE_TINY_BLOB && kind <= mysql.MYSQL_TYPE_BLOB
}

// ReadValue reads one binary value of a type.
func ReadValue(f *Fields, kind byte) []byte {
	if size := FixedSize(kind); size > 0 {
		return f.Bytes(size)
	}
	return f.Counted()
}

// WellFormed reports whether every server reads a parameter as AppendTo shows it.
func (v *Value) WellFormed() bool {
	size := len(v.Data)
	switch {
	case v.Null:
		return true
	case v.Kind == mysql.MYSQL_TYPE_YEAR, v.Kind == mysql.MYSQL_TYPE_INT24:
		// Servers take these for integers in a row, but not as parameters.
		return false
	case isDate(v.Kind):
		return !v.Long && (size == 0 || size == 4 || size == 7 || size == 11)
	case v.Kind == mysql.MYSQL_TYPE_TIME:
		return !v.Long && (size == 0 || size == 8 || size == 12)
	}
	return !v.Long || FixedSize(v.Kind) == 0
}

// AppendTo appends the value as UTF-8 text.
func (v *Value) AppendTo(dst []byte, charset string) []byte {
	size := FixedSize(v.Kind)
	switch {
	case v.Kind == mysql.MYSQL_TYPE_FLOAT:
		return strconv.AppendFloat(dst, float64(math.Float32frombits(uint32(mysql.FixedLengthInt(v.Data)))), 'g', -1, 32)
	case v.Kind == mysql.MYSQL_TYPE_DOUBLE:
		return appendDouble(dst, math.Float64frombits(mysql.FixedLengthInt(v.Data)))
	case size > 0 && v.Unsigned:
		return strconv.AppendUint(dst, mysql.FixedLengthInt(v.Data), 10)
	case size > 0:
		spare := 64 - 8*size
		return strconv.AppendInt(dst, int64(mysql.FixedLengthInt(v.Data)<<spare)>>spare, 10)
	case isDate(v.Kind):
		f := Fields{Rest: v.Data}
		dst = appendPadded(dst, f.Uint(2), 4)
		dst = appendPadded(append(dst, '-'), f.Uint(1), 2)
		dst = appendPadded(append(dst, '-'), f.Uint(1), 2)
		if v.Kind == mysql.MYSQL_TYPE_DATE {
			return dst
		}
		return appendClock(append(dst, ' '), 0, &f)
	case v.Kind == mysql.MYSQL_TYPE_TIME:
		f := Fields{Rest: v.Data}
		if f.Uint(1) != 0 {
			dst = append(dst, '-')
		}
		return appendClock(dst, f.Uint(4), &f)
	}
	return AppendText(dst, v.Data, charset)
}

// appendDouble writes whole numbers out, since JavaScript drivers send every number as a double.
func appendDouble(dst []byte, number float64) []byte {
	if size := math.Abs(number); size >= 1e-6 && size < 1e21 {
		return strconv.AppendFloat(dst, number, 'f', -1, 64)
	}
	return strconv.AppendFloat(dst, number, 'g', -1, 64)
}

// appendClock reads hours, minutes, seconds and microseconds, of which those left out are zero.
func appendClock(dst []byte, days uint64, f *Fields) []byte {
	dst = appendPadded(dst, 24*days+f.Uint(1), 2)
	dst = appendPadded(append(dst, ':'), f.Uint(1), 2)
	dst = appendPadded(append(dst, ':'), f.Uint(1), 2)
	if micros := f.Uint(4); micros != 0 {
		dst = appendPadded(append(dst, '.'), micros, 6)
	}
	return dst
}

func appendPadded(dst []byte, n uint64, digits int) []byte {
	for limit := uint64(10); digits > 1; limit, digits = 10*limit, digits-1 {
		if n < limit {
			dst = append(dst, '0')
		}
	}
	return strconv.AppendUint(dst, n, 10)
}
