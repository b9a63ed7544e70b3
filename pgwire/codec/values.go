package codec

import (
	"bytes"
	"encoding/hex"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"
)

const (
	// maxArrayDimensions is the server's limit.
	maxArrayDimensions = 6
	// maxNumericText bounds the digits of a decoded numeric, of which ten bytes can claim 130,000.
	maxNumericText = 1000
)

// A pgtype.Map caches plans, so it serves one goroutine at a time.
var typeMaps = sync.Pool{New: func() any { return pgtype.NewMap() }}

// ParamTypes gives the type of each parameter of a statement, or 0 if it is not known.
type ParamTypes interface{ ParamType(i int) uint32 }

// Texts appends each value as UTF-8 text; nil is NULL. Text values are not copied.
func (a Arguments) Texts(dst [][]byte, of ParamTypes, charset *Charset) [][]byte {
	dst = a.Values(dst)
	for i, value := range dst {
		if value != nil {
			dst[i] = ValueText(value, a.Formats.Binary(i), of.ParamType(i), charset)
		}
	}
	return dst
}

// ValueText spells a value for people. Binary that cannot be decoded is shown in hex.
func ValueText(value []byte, binary bool, oid uint32, charset *Charset) []byte {
	if !binary {
		return charset.Decode(value)
	}
	if text, ok := binaryText(value, oid, charset); ok {
		return text
	}
	return hex.AppendEncode([]byte(`\x`), value)
}

func binaryText(value []byte, oid uint32, charset *Charset) ([]byte, bool) {
	switch oid {
	case 0, pgtype.ByteaOID:
		return nil, false
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.NameOID, pgtype.JSONOID, pgtype.XMLOID, pgtype.UnknownOID:
		return charset.Decode(value), true
	case pgtype.JSONBOID, pgtype.JSONPathOID:
		text, ok := bytes.CutPrefix(value, []byte{1})
		return charset.Decode(text), ok
	case pgtype.NumericOID:
		if f := (Fields{Rest: value}); 4*f.Count() > maxNumericText || 4*abs(int16(f.Count())) > maxNumericText/2 ||
			f.Take(2) == nil || f.Count() > maxNumericText/2 {
			return nil, false
		}
	case pgtype.BoolOID:
		return strconv.AppendBool(nil, len(value) == 1 && value[0] != 0), len(value) == 1
	}
	types := typeMaps.Get().(*pgtype.Map)
	defer typeMaps.Put(types)
	known, ok := types.TypeForOID(oid)
	if !ok {
		// A type of the database's own: enums and text-like types send their text.
		if text, ok := arrayText(value, charset); ok {
			return text, true
		}
		text := charset.Decode(value)
		return text, utf8.Valid(text) && !bytes.ContainsFunc(text, unicode.IsControl)
	}
	switch known.Codec.(type) {
	case *pgtype.ArrayCodec:
		return arrayText(value, charset)
	case pgtype.Int2Codec, pgtype.Int4Codec, pgtype.Int8Codec, pgtype.Uint32Codec, pgtype.Float4Codec, pgtype.Float8Codec,
		pgtype.NumericCodec, pgtype.UUIDCodec, pgtype.DateCodec, pgtype.TimeCodec, *pgtype.TimestampCodec,
		*pgtype.TimestamptzCodec, pgtype.IntervalCodec, pgtype.InetCodec, pgtype.MacaddrCodec, pgtype.PointCodec:
		return scalarText(types, known, value)
	case *pgtype.RangeCodec:
		if oid == pgtype.NumrangeOID {
			return nil, false // its bounds would escape maxNumericText
		}
		return scalarText(types, known, value)
	default:
		return nil, false
	}
}

func abs(n int16) int { return max(int(n), -int(n)) }

func scalarText(types *pgtype.Map, known *pgtype.Type, value []byte) (text []byte, ok bool) {
	// The decoders are written for a server's bytes, and these are a client's.
	defer func() { ok = recover() == nil && ok }()
	decoded, err := known.Codec.DecodeValue(types, known.OID, pgtype.BinaryFormatCode, value)
	if err != nil {
		return nil, false
	}
	if infinity, is := decoded.(pgtype.InfinityModifier); is {
		return []byte(infinity.String()), true
	}
	text, err = types.Encode(known.OID, pgtype.TextFormatCode, decoded, nil)
	return text, err == nil && text != nil
}

// arrayText spells a binary array as the server would, keeping its dimensions.
func arrayText(value []byte, charset *Charset) ([]byte, bool) {
	f := Fields{Rest: value}
	rank, _, element := f.Int32(), f.Int32(), uint32(f.Int32())
	if f.Bad || rank < 0 || rank > maxArrayDimensions {
		return nil, false
	}
	sizes := make([]int, rank)
	for i := range sizes {
		sizes[i], _ = f.Int32(), f.Int32()
		if sizes[i] <= 0 {
			return []byte("{}"), sizes[i] == 0 && rank == 1 && f.Done()
		}
	}
	var text []byte
	var spell func(sizes []int)
	spell = func(sizes []int) {
		text = append(text, '{')
		for i := 0; len(sizes) > 0 && i < sizes[0] && !f.Bad; i++ {
			if i > 0 {
				text = append(text, ',')
			}
			if len(sizes) > 1 {
				spell(sizes[1:])
			} else {
				text = appendElement(text, f.Value(), element, charset)
			}
		}
		text = append(text, '}')
	}
	spell(sizes)
	return text, f.Done()
}

var elementEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func appendElement(dst, value []byte, oid uint32, charset *Charset) []byte {
	if value == nil {
		return append(dst, "NULL"...)
	}
	// No array has arrays for elements, and following one that claims to would have no end.
	if len(value) >= 12 && value[0] == 0 && value[1] == 0 && value[2] == 0 && !isScalar(oid) {
		oid = 0
	}
	text := string(ValueText(value, true, oid, charset))
	if text == "" || strings.EqualFold(text, "null") || strings.ContainsAny(text, "{},\"\\ \t\r\n") {
		text = `"` + elementEscapes.Replace(text) + `"`
	}
	return append(dst, text...)
}

func isScalar(oid uint32) bool {
	types := typeMaps.Get().(*pgtype.Map)
	defer typeMaps.Put(types)
	known, ok := types.TypeForOID(oid)
	if !ok {
		return false
	}
	_, array := known.Codec.(*pgtype.ArrayCodec)
	return !array
}
