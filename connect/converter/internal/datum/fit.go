package datum

import (
	"slices"
	"unicode/utf8"
	"unsafe"

	"github.com/connectd-io/connectd/connect"
)

// IsFloat reports whether t is one of the two floating-point types.
func IsFloat(t connect.Type) bool { return t == connect.TypeFloat32 || t == connect.TypeFloat64 }

// IntOfType returns n as the integer type t, and whether it fits.
func IntOfType(t connect.Type, n int64) (connect.Value, bool) {
	v := connect.Int64(n)
	switch t {
	case connect.TypeInt8:
		v = connect.Int8(int8(n))
	case connect.TypeInt16:
		v = connect.Int16(int16(n))
	case connect.TypeInt32:
		v = connect.Int32(int32(n))
	}
	return v, v.Int() == n
}

// Text returns data as a string that shares it, which a converter's input allows.
func Text(data []byte) (connect.Value, *Mismatch) {
	if !utf8.Valid(data) {
		return connect.Value{}, NotUTF8()
	}
	return connect.String(unsafe.String(unsafe.SliceData(data), len(data))), nil
}

// Fit returns a scalar that is to be written as the type of s.
func Fit(s *connect.Schema, v connect.Value) (connect.Value, *Mismatch) {
	switch t := v.Type(); {
	case t == connect.TypeNull:
		return v, Required()
	case t == connect.TypeString && !utf8.ValidString(v.Text()):
		return v, NotUTF8()
	case t == s.Type:
		return v, nil
	case t == connect.TypeFloat32 && s.Type == connect.TypeFloat64:
		return connect.Float64(v.Float()), nil
	case t.IsInt():
		return FromJSON(s, connect.Int64(v.Int()))
	case t == connect.TypeDecimal:
		return FromJSON(s, v)
	}
	return v, WrongType(s, v)
}

// Entries returns the pairs of a map, or of an object that has no schema.
func Entries(v connect.Value) ([]connect.Entry, *Mismatch) {
	switch v.Type() {
	case connect.TypeMap:
		return v.Entries(), nil
	case connect.TypeStruct:
		entries := make([]connect.Entry, len(v.Fields()))
		for i, f := range v.Fields() {
			entries[i] = connect.Entry{Key: connect.String(f.Name), Value: f.Value}
		}
		return entries, nil
	}
	return nil, Expected(connect.TypeMap, v)
}

// Expected refuses v for not being of type t.
func Expected(t connect.Type, v connect.Value) *Mismatch {
	if v.IsNull() {
		return Required()
	}
	return WrongType(&connect.Schema{Type: t}, v)
}

// LastOfEachKey drops the entries of a map that a later one replaces.
func LastOfEachKey(entries []connect.Entry) []connect.Entry {
	if len(entries) < 2 {
		return entries
	}
	places, kept := make(map[string]int, len(entries)), entries[:0]
	for _, e := range entries {
		key := e.Key.String()
		if at, repeated := places[key]; repeated && kept[at].Key.Equal(e.Key) {
			kept[at] = e
		} else {
			places[key], kept = len(kept), append(kept, e)
		}
	}
	return kept
}

// Names are the fields of a schema that a struct is written with.
type Names struct {
	List   []string
	places map[string]int
}

// Add appends a name, and reports whether it is new.
func (n *Names) Add(name string) bool {
	if n.places == nil {
		n.places = map[string]int{}
	}
	if _, taken := n.places[name]; taken {
		return false
	}
	n.places[name], n.List = len(n.List), append(n.List, name)
	return true
}

// Place returns the index of a name.
func (n *Names) Place(name string) (int, bool) {
	at, found := n.places[name]
	return at, found
}

// Match reports whether fields have just these names, in this order.
func (n *Names) Match(fields []connect.Field) bool {
	return slices.EqualFunc(fields, n.List, func(f connect.Field, name string) bool { return f.Name == name })
}

// Arrange returns a struct's fields in the order of the names. An absent one is
// the zero Field. A value with no place is refused, since it would be lost.
func (n *Names) Arrange(v connect.Value) ([]connect.Field, *Mismatch) {
	if v.Type() != connect.TypeStruct {
		return nil, Expected(connect.TypeStruct, v)
	}
	if n.Match(v.Fields()) {
		return v.Fields(), nil
	}
	arranged := make([]connect.Field, len(n.List))
	for _, f := range v.Fields() {
		at, found := n.places[f.Name]
		if !found {
			at, found = n.places[Scrub(f.Name)]
		}
		if found && arranged[at].Name == "" {
			arranged[at] = f
		} else if !f.Value.IsNull() {
			return nil, Misshapen("the struct has a field that the schema lacks")
		}
	}
	return arranged, nil
}

// Chosen returns the one member of a union's struct that is not null, or the zero Field.
func Chosen(union []connect.Field) (chosen connect.Field, _ *Mismatch) {
	for _, f := range union {
		if f.Value.IsNull() {
			continue
		}
		if !chosen.Value.IsNull() {
			return chosen, Mismatchf("several members of a union are set")
		}
		chosen = f
	}
	return chosen, nil
}

// WithDefaults returns v with each null that has a default in s replaced by it.
func WithDefaults(s *connect.Schema, v connect.Value) connect.Value {
	if s == nil {
		return v
	}
	switch v.Type() {
	case connect.TypeNull:
		return s.Default
	case connect.TypeArray:
		items := slices.Clone(v.Items())
		for i := range items {
			items[i] = WithDefaults(s.Items, items[i])
		}
		return connect.Array(items...)
	case connect.TypeMap:
		entries := slices.Clone(v.Entries())
		for i := range entries {
			entries[i].Value = WithDefaults(s.Items, entries[i].Value)
		}
		return connect.Map(entries...)
	case connect.TypeStruct:
		fields := slices.Clone(v.Fields())
		for i, f := range fields {
			fields[i].Value = WithDefaults(s.Field(f.Name), f.Value)
		}
		return connect.Struct(fields...)
	}
	return v
}
