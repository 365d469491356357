package tabular

import (
	"errors"
	"slices"
	"strings"

	"github.com/connectd-io/connectd/connect"
)

// Members returns the fields of a struct or a map, each with its schema.
func Members(v connect.Value) (fields []connect.Field, isObject bool) {
	if v.Schema() == nil && v.Type() == connect.TypeStruct {
		return v.Fields(), true
	}
	for _, f := range v.Fields() {
		fields = append(fields, connect.Field{Name: f.Name, Value: f.Value.WithSchema(v.Schema().Field(f.Name))})
	}
	for _, e := range v.Entries() {
		fields = append(fields, connect.Field{Name: e.Key.String(), Value: e.Value})
	}
	return fields, v.Type() == connect.TypeStruct || v.Type() == connect.TypeMap
}

// IsKey reports whether a column is one of the key's, in any letter case.
func IsKey(keyColumns []string, column string) bool {
	return slices.ContainsFunc(keyColumns, func(key string) bool { return strings.EqualFold(key, column) })
}

// Fields returns what a record has for its row, in a sink that deletes none.
// With fromKey, the key's columns come from the record's key.
func Fields(r *connect.Record, keyColumns []string, fromKey bool) ([]connect.Field, *Misfit) {
	if r.Value.IsNull() {
		return nil, &Misfit{WrongType: true, Text: "the record is a tombstone, and this sink deletes no rows: filter tombstones out"}
	}
	fields, isObject := Members(r.Value)
	if !isObject {
		return nil, &Misfit{WrongType: true, Text: "the record's value has type " + r.Value.Type().String() + ", and a row needs an object with fields"}
	}
	if !fromKey {
		return fields, nil
	}
	key, isObject := Members(r.Key)
	if !isObject {
		key = []connect.Field{{Name: keyColumns[0], Value: r.Key}}
	}
	return slices.Concat(
		slices.DeleteFunc(slices.Clone(key), func(f connect.Field) bool { return !IsKey(keyColumns, f.Name) }),
		slices.DeleteFunc(slices.Clone(fields), func(f connect.Field) bool { return IsKey(keyColumns, f.Name) }),
	), nil
}

// TopicPlaceholder stands for a record's topic in table.name.format.
const TopicPlaceholder = "${topic}"

// SplitName splits table.name.format at dots outside double quotes, and then
// fills in the topic, whose own dots split nothing. forms lists the forms with
// up to most parts, for the error.
func SplitName(format, topic string, most int, forms string) ([]string, error) {
	parts, quoted := []string{""}, false
	for _, r := range format {
		switch {
		case r == '"':
			quoted = !quoted
		case r == '.' && !quoted:
			parts = append(parts, "")
		default:
			parts[len(parts)-1] += string(r)
		}
	}
	if quoted || len(parts) > most || slices.Contains(parts, "") {
		return nil, errors.New("must be " + forms + ", with double quotes around a name that has a dot")
	}
	if strings.Contains(strings.ReplaceAll(format, TopicPlaceholder, ""), "${") {
		return nil, errors.New("can have no placeholder but " + TopicPlaceholder)
	}
	for i := range parts {
		parts[i] = strings.ReplaceAll(parts[i], TopicPlaceholder, topic)
	}
	return parts, nil
}
