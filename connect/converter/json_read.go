package converter

import (
	"encoding/base64"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/connectd-io/connectd/connect"
)

const (
	// maxAbsentFields keeps a wide schema and an array of {} from filling memory.
	maxAbsentFields = 1_000_000

	secondsPerDay = 24 * 60 * 60
)

// A jsonReader gives parsed JSON the types of a schema. It reuses the slices of
// its input, which must be fresh from the parser.
type jsonReader struct {
	useDefaults bool
	absent      int
}

func (r *jsonReader) value(s *connect.Schema, v connect.Value) (connect.Value, *mismatch) {
	switch is := v.Type(); {
	case is == connect.TypeNull:
		return forNull(s, r.useDefaults)
	case s.Type == connect.TypeStruct && is == connect.TypeStruct:
		return r.fields(s, v.Fields())
	case s.Type == connect.TypeArray && is == connect.TypeArray:
		return r.items(s, v.Items())
	case s.Type == connect.TypeMap && (is == connect.TypeStruct || is == connect.TypeArray):
		return r.entries(s, v)
	}
	return readScalar(s, v)
}

func (r *jsonReader) fields(s *connect.Schema, given []connect.Field) (connect.Value, *mismatch) {
	fields := given
	if !followSchema(s, given) {
		if r.absent += max(0, len(s.Fields)-len(given)); r.absent > maxAbsentFields {
			return connect.Value{}, mismatchf("over %d fields are absent", maxAbsentFields)
		}
		fields = inSchemaOrder(s, given)
	}
	for i, f := range s.Fields {
		var m *mismatch
		if fields[i].Value, m = r.value(f.Schema, fields[i].Value); m != nil {
			return connect.Value{}, m.in(f.Name)
		}
	}
	return connect.Struct(fields...), nil
}

// followSchema reports whether fields are those of s, in its order.
func followSchema(s *connect.Schema, fields []connect.Field) bool {
	return slices.EqualFunc(fields, s.Fields, func(a connect.Field, b connect.SchemaField) bool { return a.Name == b.Name })
}

// inSchemaOrder returns the fields that s names, with null for an absent one.
func inSchemaOrder(s *connect.Schema, given []connect.Field) []connect.Field {
	byName := make(map[string]connect.Value, len(given))
	for _, f := range given {
		byName[f.Name] = f.Value
	}
	fields := make([]connect.Field, len(s.Fields))
	for i, f := range s.Fields {
		fields[i] = connect.Field{Name: f.Name, Value: byName[f.Name]}
	}
	return fields
}

func (r *jsonReader) items(s *connect.Schema, items []connect.Value) (connect.Value, *mismatch) {
	for i := range items {
		var m *mismatch
		if items[i], m = r.value(s.Items, items[i]); m != nil {
			return connect.Value{}, m
		}
	}
	return connect.Array(items...), nil
}

func (r *jsonReader) entries(s *connect.Schema, v connect.Value) (connect.Value, *mismatch) {
	const shapes = "a map with string keys must be an object, and any other an array of [key, value] pairs"
	if (s.Keys.Type == connect.TypeString) != (v.Type() == connect.TypeStruct) {
		return connect.Value{}, mismatchf(shapes)
	}
	entries := make([]connect.Entry, 0, len(v.Fields())+len(v.Items()))
	for _, f := range v.Fields() {
		entries = append(entries, connect.Entry{Key: connect.String(f.Name), Value: f.Value})
	}
	for _, item := range v.Items() {
		pair := item.Items()
		if len(pair) != 2 {
			return connect.Value{}, mismatchf(shapes)
		}
		entries = append(entries, connect.Entry{Key: pair[0], Value: pair[1]})
	}
	for i, e := range entries {
		key, m := r.value(s.Keys, e.Key)
		if m == nil {
			entries[i].Key = key
			entries[i].Value, m = r.value(s.Items, e.Value)
		}
		if m != nil {
			return connect.Value{}, m
		}
	}
	return connect.Map(entries...), nil
}

func readScalar(s *connect.Schema, v connect.Value) (connect.Value, *mismatch) {
	isNumber := v.Type() == connect.TypeInt64 || v.Type() == connect.TypeDecimal
	isString := v.Type() == connect.TypeString
	switch want := s.Type; {
	case want == v.Type():
		return v, nil
	case isNumber && want == connect.TypeDecimal:
		decimal, _ := connect.ParseDecimal(v.String()) // an int64 always parses
		return decimal, nil
	case isNumber && (want.IsInt() || want == connect.TypeDate || want == connect.TypeTime || want == connect.TypeTimestamp):
		return readInteger(s, v)
	case isFloat(want) && (isNumber || v.Text() == "NaN" || v.Text() == "Infinity" || v.Text() == "-Infinity"):
		return readFloat(s, v.String())
	case isString && (want == connect.TypeBytes || want == connect.TypeDecimal):
		data, err := base64.StdEncoding.DecodeString(v.Text())
		if err != nil {
			return v, mismatchf("the schema says %s, and the string is not base64", want)
		}
		if want == connect.TypeDecimal {
			return decimalFromBytes(data, s.Scale)
		}
		return connect.Bytes(data), nil
	}
	return v, wrongType(s, v)
}

func readInteger(s *connect.Schema, number connect.Value) (connect.Value, *mismatch) {
	n := number.Int()
	if number.Type() == connect.TypeDecimal { // 7.0 is whole
		whole, fraction, _ := strings.Cut(number.Text(), ".")
		var err error
		if n, err = strconv.ParseInt(whole, 10, 64); err != nil || strings.Trim(fraction, "0") != "" {
			return number, outOfRange(s)
		}
	}
	var v connect.Value
	var fits bool
	switch s.Type {
	case connect.TypeDate:
		v, fits = connect.Date(time.Unix(n*secondsPerDay, 0).UTC()), n >= math.MinInt32 && n <= math.MaxInt32
	case connect.TypeTime:
		v, fits = connect.Time(time.Duration(n)*time.Millisecond), n >= 0 && n <= secondsPerDay*1000
	case connect.TypeTimestamp:
		v, fits = connect.Timestamp(time.UnixMilli(n)), true
	default:
		v, fits = intOfType(s.Type, n)
	}
	if !fits {
		return number, outOfRange(s)
	}
	return v, nil
}

func readFloat(s *connect.Schema, text string) (connect.Value, *mismatch) {
	if s.Type == connect.TypeFloat32 {
		if f, err := strconv.ParseFloat(text, 32); err == nil {
			return connect.Float32(float32(f)), nil
		}
	} else if f, err := strconv.ParseFloat(text, 64); err == nil {
		return connect.Float64(f), nil
	}
	return connect.Value{}, outOfRange(s)
}
