package jsonschema

import (
	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connect/converter/internal/datum"
)

// Describe returns the JSON Schema of s, which is finite.
func (o Options) Describe(s *connect.Schema) (datum.Source, *datum.Mismatch) {
	text, err := o.schema(s).Value().AppendJSON(nil)
	if err != nil {
		return datum.Source{}, datum.NotUTF8()
	}
	return datum.Source{Name: s.Name, Text: string(text)}, nil
}

func (o Options) schema(s *connect.Schema) datum.Object {
	var branches []connect.Value
	if s.Optional {
		branches = append(branches, datum.Object{{Name: "type", Value: connect.String("null")}}.Value())
	}
	switch {
	case s.Type == connect.TypeStruct && s.Name == unionName:
		for i, f := range s.Fields {
			branches = append(branches, indexed(o.required(f.Schema), i))
		}
	case s.Optional:
		branches = append(branches, o.required(s).Value())
	default:
		return o.required(s)
	}
	return datum.Object{{Name: "oneOf", Value: connect.Array(branches...)}}
}

func indexed(described datum.Object, i int) connect.Value {
	described.Set("connect.index", connect.Int64(int64(i)))
	return described.Value()
}

func (o Options) required(s *connect.Schema) (described datum.Object) {
	plain := datum.Lower(s)
	numeric := s.Type == connect.TypeDecimal && o.DecimalFormat == "NUMERIC"
	word, narrow := plain.Type.String(), plain.Type.String()
	var parts datum.Object
	switch t := plain.Type; {
	case t.IsInt():
		word = "integer"
	case datum.IsFloat(t), numeric:
		word = "number"
	case t == connect.TypeBytes:
		word = "string"
	case t == connect.TypeMap && s.Keys.Type == connect.TypeString && !s.Keys.Optional:
		word = "object"
		parts.Set("additionalProperties", o.schema(s.Items).Value())
	case t == connect.TypeMap:
		word = "array"
		pair := connect.Schema{Type: connect.TypeStruct, Fields: []connect.SchemaField{{Name: "key", Schema: s.Keys}, {Name: "value", Schema: s.Items}}}
		parts.Set("items", o.required(&pair).Value())
	case t == connect.TypeArray:
		narrow = ""
		parts.Set("items", o.schema(s.Items).Value())
	case t == connect.TypeStruct:
		word, narrow, parts = "object", "", o.properties(s)
	default:
		narrow = ""
	}
	described.SetText("type", word)
	described.SetText("title", plain.Name)
	described.SetText("description", s.Doc)
	if v := defaultOf(s, numeric); !v.IsNull() {
		described.Set("default", v)
	}
	described.SetText("connect.type", narrow)
	if plain.Version != 0 {
		described.Set("connect.version", connect.Int64(int64(plain.Version)))
	}
	if len(plain.Parameters) > 0 {
		described.Set("connect.parameters", connect.Struct(plain.Parameters...))
	}
	return append(described, parts...)
}

func (o Options) properties(s *connect.Schema) (parts datum.Object) {
	var properties datum.Object
	for i, f := range s.Fields {
		properties.Set(f.Name, indexed(o.schema(f.Schema), i))
	}
	parts.Set("properties", properties.Value())
	if !o.Open {
		parts.Set("additionalProperties", connect.Bool(false))
	}
	return parts
}

// defaultOf returns a scalar's default as JSON, or null.
func defaultOf(s *connect.Schema, numeric bool) connect.Value {
	var w writer
	if s.Type >= connect.TypeArray || w.scalar(&node{schema: s, numeric: numeric}, s.Default) != nil {
		return connect.Value{}
	}
	v, _ := connect.ParseJSON(w.out) // it was just written
	return v
}
