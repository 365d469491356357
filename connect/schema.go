package connect

// Type is the type of a [Value] or a [Schema].
type Type uint8

// The types of Kafka Connect. Its four logical types are types of their own.
const (
	TypeNull Type = iota // values only: a schema says Optional instead
	TypeBool
	TypeInt8
	TypeInt16
	TypeInt32
	TypeInt64
	TypeFloat32
	TypeFloat64
	TypeDecimal
	TypeString
	TypeBytes
	TypeDate
	TypeTime
	TypeTimestamp
	TypeArray
	TypeMap
	TypeStruct // also a JSON object that has no schema
)

var typeNames = [...]string{
	"null", "boolean", "int8", "int16", "int32", "int64", "float32", "float64", "decimal",
	"string", "bytes", "date", "time", "timestamp", "array", "map", "struct",
}

func (t Type) String() string {
	if int(t) >= len(typeNames) {
		return "invalid"
	}
	return typeNames[t]
}

// IsInt reports whether t is one of the four integer types.
func (t Type) IsInt() bool { return t >= TypeInt8 && t <= TypeInt64 }

// A Schema describes a value. Schemas are shared and must not change once in
// use, so a pointer to one is a good cache key.
type Schema struct {
	Type     Type
	Optional bool
	Default  Value // null when there is none

	Name       string // such as "io.debezium.time.MicroTimestamp"
	Version    int    // zero when there is none
	Doc        string
	Parameters []Field // string values, in order

	Scale  int           // of a decimal
	Keys   *Schema       // of a map
	Items  *Schema       // an array's elements or a map's values
	Fields []SchemaField // of a struct
}

// A SchemaField describes one member of a struct.
type SchemaField struct {
	Name   string
	Schema *Schema
}

// Field returns the schema of the named member. It returns nil when s is nil
// or has no such member.
func (s *Schema) Field(name string) *Schema {
	if s == nil {
		return nil
	}
	for _, f := range s.Fields {
		if f.Name == name {
			return f.Schema
		}
	}
	return nil
}
