package connect

import (
	"log/slog"
	"math"
	"slices"
	"time"
	"unsafe"
)

// A Value is an immutable, typed and exact datum, with or without a schema.
// The zero Value is null. Null, empty and absent (see [Value.Field]) differ.
//
// Constructors keep the slices they are given and accessors return them
// uncopied: neither side may change them. An accessor for another type than
// the value's returns its zero result.
type Value struct {
	_      [0]func()      // == would compare addresses; use Equal
	data   unsafe.Pointer // first element of a string or slice, so that no value needs a box
	schema *Schema
	num    uint64 // a scalar, or the length of data
	nanos  uint32 // of a timestamp
	typ    Type
}

// A Field is a named value: a member of a struct, or a record's header.
type Field struct {
	Name  string
	Value Value
}

// An Entry is one pair of a map.
type Entry struct{ Key, Value Value }

// Bool returns a boolean value.
func Bool(b bool) Value {
	if b {
		return Value{typ: TypeBool, num: 1}
	}
	return Value{typ: TypeBool}
}

// Int8 returns an 8-bit integer value.
func Int8(n int8) Value { return Value{typ: TypeInt8, num: uint64(n)} }

// Int16 returns a 16-bit integer value.
func Int16(n int16) Value { return Value{typ: TypeInt16, num: uint64(n)} }

// Int32 returns a 32-bit integer value.
func Int32(n int32) Value { return Value{typ: TypeInt32, num: uint64(n)} }

// Int64 returns a 64-bit integer value.
func Int64(n int64) Value { return Value{typ: TypeInt64, num: uint64(n)} }

// Float32 returns a single-precision value.
func Float32(f float32) Value { return Value{typ: TypeFloat32, num: math.Float64bits(float64(f))} }

// Float64 returns a double-precision value.
func Float64(f float64) Value { return Value{typ: TypeFloat64, num: math.Float64bits(f)} }

// String returns a string value.
func String(s string) Value { return textValue(TypeString, s) }

// Bytes returns a bytes value. It is empty, not null, when b is nil.
func Bytes(b []byte) Value { return sliceValue(TypeBytes, b) }

// Date returns the calendar day that t falls on in its own location.
func Date(t time.Time) Value {
	y, m, d := t.Date()
	return Value{typ: TypeDate, num: uint64(time.Date(y, m, d, 0, 0, 0, 0, time.UTC).Unix())}
}

// Time returns a time of day.
func Time(sinceMidnight time.Duration) Value {
	return Value{typ: TypeTime, num: uint64(sinceMidnight / time.Second), nanos: uint32(sinceMidnight % time.Second)}
}

// Timestamp returns an instant, to the nanosecond.
func Timestamp(t time.Time) Value {
	return Value{typ: TypeTimestamp, num: uint64(t.Unix()), nanos: uint32(t.Nanosecond())}
}

// Array returns an array value.
func Array(items ...Value) Value { return sliceValue(TypeArray, items) }

// Map returns a map value that keeps the order of its entries.
func Map(entries ...Entry) Value { return sliceValue(TypeMap, entries) }

// Struct returns a struct value. Its fields keep their order, and their names
// must differ.
func Struct(fields ...Field) Value { return sliceValue(TypeStruct, fields) }

func textValue(t Type, s string) Value {
	return Value{typ: t, data: unsafe.Pointer(unsafe.StringData(s)), num: uint64(len(s))}
}

func sliceValue[E any](t Type, s []E) Value {
	return Value{typ: t, data: unsafe.Pointer(unsafe.SliceData(s)), num: uint64(len(s))}
}

func sliceOf[E any](v Value, t Type) []E {
	if v.typ != t {
		return nil
	}
	if v.num == 0 {
		return []E{}
	}
	return unsafe.Slice((*E)(v.data), v.num)
}

// Type returns the type of v. A null is [TypeNull] whatever its schema.
func (v Value) Type() Type { return v.typ }

// IsNull reports whether v is null.
func (v Value) IsNull() bool { return v.typ == TypeNull }

// Schema returns the schema of v, or nil. The outermost value's schema
// describes all that is inside it: [Value.Field] hands a member its part, while
// the members in [Value.Fields], [Value.Items] and [Value.Entries] may have none.
func (v Value) Schema() *Schema { return v.schema }

// WithSchema returns v described by s.
func (v Value) WithSchema(s *Schema) Value {
	v.schema = s
	return v
}

// Bool returns a boolean.
func (v Value) Bool() bool { return v.typ == TypeBool && v.num == 1 }

// Int returns an integer of any width.
func (v Value) Int() int64 {
	if !v.typ.IsInt() {
		return 0
	}
	return int64(v.num)
}

// Float returns a floating-point number of either width.
func (v Value) Float() float64 {
	if v.typ != TypeFloat32 && v.typ != TypeFloat64 {
		return 0
	}
	return math.Float64frombits(v.num)
}

// Text returns a string, or a decimal's digits as a JSON number.
func (v Value) Text() string {
	if v.typ != TypeString && v.typ != TypeDecimal {
		return ""
	}
	return unsafe.String((*byte)(v.data), v.num)
}

// Bytes returns bytes. The result is not nil when they are empty.
func (v Value) Bytes() []byte { return sliceOf[byte](v, TypeBytes) }

// Time returns, in UTC, a timestamp, a date at midnight, or a time of day on
// 1970-01-01.
func (v Value) Time() time.Time {
	if v.typ < TypeDate || v.typ > TypeTimestamp {
		return time.Time{}
	}
	return time.Unix(int64(v.num), int64(v.nanos)).UTC()
}

// Items returns an array's elements.
func (v Value) Items() []Value { return sliceOf[Value](v, TypeArray) }

// Entries returns a map's pairs.
func (v Value) Entries() []Entry { return sliceOf[Entry](v, TypeMap) }

// Fields returns a struct's members.
func (v Value) Fields() []Field { return sliceOf[Field](v, TypeStruct) }

// Field returns a struct's member with its schema, and whether it is present.
func (v Value) Field(name string) (Value, bool) {
	fields := v.Fields()
	for i := range fields {
		if fields[i].Name == name {
			return fields[i].Value.WithSchema(v.schema.Field(name)), true
		}
	}
	return Value{}, false
}

// Equal reports whether v and w hold the same data in the same types and
// order. Schemas do not count; a decimal's trailing zeros do.
func (v Value) Equal(w Value) bool {
	if v.typ != w.typ || v.num != w.num || v.nanos != w.nanos {
		return false
	}
	if v.data == w.data {
		return true
	}
	switch v.typ {
	case TypeString, TypeDecimal, TypeBytes:
		return unsafe.String((*byte)(v.data), v.num) == unsafe.String((*byte)(w.data), w.num)
	case TypeArray:
		return slices.EqualFunc(v.Items(), w.Items(), Value.Equal)
	case TypeMap:
		return slices.EqualFunc(v.Entries(), w.Entries(), func(a, b Entry) bool {
			return a.Key.Equal(b.Key) && a.Value.Equal(b.Value)
		})
	default:
		return slices.EqualFunc(v.Fields(), w.Fields(), func(a, b Field) bool {
			return a.Name == b.Name && a.Value.Equal(b.Value)
		})
	}
}

// LogValue keeps payloads out of logs: it shows the type alone.
func (v Value) LogValue() slog.Value { return slog.StringValue("[" + v.typ.String() + "]") }
