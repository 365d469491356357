package clickhouse

import (
	"fmt"
	"slices"
	"strings"

	"github.com/connectd-io/connectd/connect"
)

// A row is a record made ready for its table.
type row struct {
	index int // in the batch
	table *table
	data  []byte

	// omitted has a byte for each column, 1 where the insert must leave it out
	// to get its default. It is empty when there is no such column.
	omitted string
}

var (
	misfitUnknown = &misfit{codeNoColumn, "the table has no such column: add it, or set unknown.fields=ignore"}
	misfitTwice   = &misfit{codeTwice, "two fields differ by letter case alone, and both match this column"}
)

func (c *config) isKey(column string) bool {
	return slices.ContainsFunc(c.KeyFields, func(key string) bool { return strings.EqualFold(key, column) })
}

// fieldsOf returns what a record has for its row. The key wins over the value.
func (c *config) fieldsOf(r *connect.Record) ([]connect.Field, error) {
	if r.Value.IsNull() {
		return nil, badRecord(codeWrongType, "the record is a tombstone, and this sink deletes no rows: filter tombstones out")
	}
	fields, isObject := membersOf(r.Value)
	if !isObject {
		return nil, badRecord(codeWrongType, "the record's value has type "+r.Value.Type().String()+", and a row needs an object with fields")
	}
	if c.KeyMode != "record_key" {
		return fields, nil
	}
	key, isObject := membersOf(r.Key)
	if !isObject {
		key = []connect.Field{{Name: c.KeyFields[0], Value: r.Key}}
	}
	return slices.Concat(
		slices.DeleteFunc(slices.Clone(key), func(f connect.Field) bool { return !c.isKey(f.Name) }),
		slices.DeleteFunc(slices.Clone(fields), func(f connect.Field) bool { return c.isKey(f.Name) }),
	), nil
}

// membersOf returns the fields of a struct or a map, each with its schema.
func membersOf(v connect.Value) (fields []connect.Field, isObject bool) {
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

func (s *sink) encode(t *table, fields []connect.Field) (row, error) {
	cells, err := s.config.arrange(t, fields)
	if err != nil {
		return row{}, err
	}
	r := row{table: t, data: make([]byte, 0, 16*len(cells))}
	var omitted []byte
	for i, c := range t.columns {
		var v connect.Value
		if cells[i] != nil {
			v = *cells[i]
		}
		takesDefault := cells[i] == nil && c.hasDefault
		switch {
		case c.isKey && v.IsNull():
			return row{}, misfitNull.in(t.name, c.name)
		case s.server.marksDefaults:
			r.data = appendBool(r.data, takesDefault)
		case takesDefault:
			omitted = append(omitted, make([]byte, len(cells)-len(omitted))...)
			omitted[i] = 1
		}
		if takesDefault {
			continue
		}
		var why *misfit
		if r.data, why = c.encode(r.data, v); why != nil {
			return row{}, why.in(t.name, c.name)
		}
	}
	if len(r.data) == 0 {
		return row{}, badRecord(codeNoColumn, "the record has no field that table "+t.name.String()+" stores")
	}
	r.omitted = string(omitted)
	return r, nil
}

// arrange returns the value of each column, or nil where the record has none.
func (c *config) arrange(t *table, fields []connect.Field) ([]*connect.Value, error) {
	cells := make([]*connect.Value, len(t.columns))
	for i, f := range fields {
		switch place, known := t.place(f.Name); {
		case !known && c.Unknown == "ignore", place == computed:
		case !known && c.Unknown == "fail":
			return nil, notTheRecords(misfitUnknown.in(t.name, f.Name))
		case !known:
			return nil, misfitUnknown.in(t.name, f.Name)
		case place == unsupported:
			return nil, fmt.Errorf("column %q of table %s has a type that this sink cannot write: change it, or drop the field with a transform", f.Name, t.name)
		case cells[place] != nil:
			return nil, misfitTwice.in(t.name, t.columns[place].name)
		default:
			cells[place] = &fields[i].Value
		}
	}
	return cells, nil
}
