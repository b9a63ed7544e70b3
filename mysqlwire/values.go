package mysqlwire

import (
	"math"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// value is a parameter or a cell in the binary protocol.
type value struct {
	kind           byte
	unsigned, null bool
	// long says that data came by COM_STMT_SEND_LONG_DATA.
	long bool
	// data has no length in front.
	data []byte
}

// fixedSize is the size of a type's values, or 0 if each carries its own.
func fixedSize(kind byte) uint64 {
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

func isBlob(kind byte) bool {
	return kind >= mysql.MYSQL_TYPE_TINY_BLOB && kind <= mysql.MYSQL_TYPE_BLOB
}

func readValue(f *fields, kind byte) []byte {
	if size := fixedSize(kind); size > 0 {
		return f.bytes(size)
	}
	return f.counted()
}

// wellFormed reports whether every server reads a parameter as appendTo shows it.
func (v *value) wellFormed() bool {
	size := len(v.data)
	switch {
	case v.null:
		return true
	case v.kind == mysql.MYSQL_TYPE_YEAR, v.kind == mysql.MYSQL_TYPE_INT24:
		// Servers take these for integers in a row, but not as parameters.
		return false
	case isDate(v.kind):
		return !v.long && (size == 0 || size == 4 || size == 7 || size == 11)
	case v.kind == mysql.MYSQL_TYPE_TIME:
		return !v.long && (size == 0 || size == 8 || size == 12)
	}
	return !v.long || fixedSize(v.kind) == 0
}

// appendTo appends the value as UTF-8 text.
func (v *value) appendTo(dst []byte, charset string) []byte {
	size := fixedSize(v.kind)
	switch {
	case v.kind == mysql.MYSQL_TYPE_FLOAT:
		return strconv.AppendFloat(dst, float64(math.Float32frombits(uint32(mysql.FixedLengthInt(v.data)))), 'g', -1, 32)
	case v.kind == mysql.MYSQL_TYPE_DOUBLE:
		return appendDouble(dst, math.Float64frombits(mysql.FixedLengthInt(v.data)))
	case size > 0 && v.unsigned:
		return strconv.AppendUint(dst, mysql.FixedLengthInt(v.data), 10)
	case size > 0:
		spare := 64 - 8*size
		return strconv.AppendInt(dst, int64(mysql.FixedLengthInt(v.data)<<spare)>>spare, 10)
	case isDate(v.kind):
		f := fields{rest: v.data}
		dst = appendPadded(dst, f.uint(2), 4)
		dst = appendPadded(append(dst, '-'), f.uint(1), 2)
		dst = appendPadded(append(dst, '-'), f.uint(1), 2)
		if v.kind == mysql.MYSQL_TYPE_DATE {
			return dst
		}
		return appendClock(append(dst, ' '), 0, &f)
	case v.kind == mysql.MYSQL_TYPE_TIME:
		f := fields{rest: v.data}
		if f.uint(1) != 0 {
			dst = append(dst, '-')
		}
		return appendClock(dst, f.uint(4), &f)
	}
	return appendText(dst, v.data, charset)
}

// appendDouble writes whole numbers out, since JavaScript drivers send every number as a double.
func appendDouble(dst []byte, number float64) []byte {
	if size := math.Abs(number); size >= 1e-6 && size < 1e21 {
		return strconv.AppendFloat(dst, number, 'f', -1, 64)
	}
	return strconv.AppendFloat(dst, number, 'g', -1, 64)
}

// appendClock reads hours, minutes, seconds and microseconds, of which those left out are zero.
func appendClock(dst []byte, days uint64, f *fields) []byte {
	dst = appendPadded(dst, 24*days+f.uint(1), 2)
	dst = appendPadded(append(dst, ':'), f.uint(1), 2)
	dst = appendPadded(append(dst, ':'), f.uint(1), 2)
	if micros := f.uint(4); micros != 0 {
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
