package connect

import (
	"encoding/base64"
	"math"
	"strconv"
	"strings"
)

// String returns the text that Kafka Connect's StringConverter writes: bare
// strings, [1, 2], {a=1, b=x}, and Struct{a=1,b=x} for a struct with a schema.
// Bytes are base64, and dates and times ISO 8601 in UTC.
func (v Value) String() string {
	if v.typ == TypeString {
		return v.Text()
	}
	return string(v.appendText(nil))
}

func (v Value) appendText(dst []byte) []byte {
	switch v.typ {
	case TypeNull:
		return append(dst, "null"...)
	case TypeBool:
		return strconv.AppendBool(dst, v.Bool())
	case TypeFloat32:
		return appendFloat(dst, v.Float(), 32)
	case TypeFloat64:
		return appendFloat(dst, v.Float(), 64)
	case TypeString, TypeDecimal:
		return append(dst, v.Text()...)
	case TypeBytes:
		return base64.StdEncoding.AppendEncode(dst, v.Bytes())
	case TypeDate:
		return v.Time().AppendFormat(dst, "2006-01-02")
	case TypeTime:
		return v.Time().AppendFormat(dst, "15:04:05.999999999")
	case TypeTimestamp:
		return v.Time().AppendFormat(dst, "2006-01-02T15:04:05.999999999Z")
	case TypeArray, TypeMap, TypeStruct:
		return v.appendMembers(dst)
	default:
		return strconv.AppendInt(dst, v.Int(), 10)
	}
}

func (v Value) appendMembers(dst []byte) []byte {
	opener, separator, closer := "{", ", ", "}"
	var items *Schema
	if v.schema != nil {
		items = v.schema.Items
	}
	isRecord := v.typ == TypeStruct && v.schema != nil
	if isRecord {
		opener, separator = "Struct{", ","
	} else if v.typ == TypeArray {
		opener, closer = "[", "]"
	}
	dst = append(dst, opener...)
	lead := ""
	for _, item := range v.Items() {
		dst, lead = item.WithSchema(items).appendText(append(dst, lead...)), separator
	}
	for _, e := range v.Entries() {
		dst = append(e.Key.appendText(append(dst, lead...)), '=')
		dst, lead = e.Value.WithSchema(items).appendText(dst), separator
	}
	for _, f := range v.Fields() {
		if isRecord && f.Value.IsNull() {
			continue
		}
		dst = append(append(append(dst, lead...), f.Name...), '=')
		dst, lead = f.Value.WithSchema(v.schema.Field(f.Name)).appendText(dst), separator
	}
	return append(dst, closer...)
}

// appendFloat spells f as Java does: 1.0, 0.001, 1.0E7, NaN, -Infinity.
func appendFloat(dst []byte, f float64, bits int) []byte {
	switch {
	case math.IsNaN(f):
		return append(dst, "NaN"...)
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	}
	format := byte('f')
	if abs := math.Abs(f); abs != 0 && (abs < 1e-3 || abs >= 1e7) {
		format = 'e'
	}
	mantissa, exponent, _ := cutExponent(strconv.FormatFloat(f, format, -1, bits))
	dst = append(dst, mantissa...)
	if !strings.Contains(mantissa, ".") {
		dst = append(dst, ".0"...)
	}
	if format == 'e' {
		dst = strconv.AppendInt(append(dst, 'E'), int64(exponent), 10)
	}
	return dst
}
