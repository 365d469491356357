package postgres

import (
	"slices"
	"time"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connectors/postgres/internal/pgsql"
)

// A change is what a record asks for, before any table is known.
type change struct {
	delete bool
	key    []connect.Field // from the record's key or coordinates; a lone one may have no name
	fields []connect.Field // from its value
	schema *connect.Schema // of its value
}

func (c *sinkConfig) changeOf(r *connect.Record) (change, *misfit) {
	ch := change{delete: r.Value.IsNull(), schema: r.Value.Schema()}
	var isObject bool
	switch ch.fields, isObject = fieldsOf(r.Value); {
	case ch.delete && !c.Delete:
		return ch, &misfit{pgsql.CodeWrongType, "the record is a tombstone: set delete.enabled=true, or filter tombstones out"}
	case r.Value.Type() == connect.TypeString && ch.schema != nil:
		ch.fields, ch.schema = []connect.Field{{Name: c.TextColumn, Value: r.Value}}, nil
	case !ch.delete && !isObject:
		return ch, &misfit{pgsql.CodeWrongType, "the record's value has type " + r.Value.Type().String() + ", and a row needs an object with fields"}
	}

	switch c.KeyMode {
	case keyKafka:
		if r.Consumed == nil {
			return ch, &misfit{pgsql.CodeNotNull, "pk.mode is kafka, and the record did not come from a topic"}
		}
		names := c.keyNames()
		ch.key = []connect.Field{
			{Name: names[0], Value: connect.String(r.Consumed.Topic)},
			{Name: names[1], Value: connect.Int32(r.Consumed.Partition).WithSchema(partitionSchema)},
			{Name: names[2], Value: connect.Int64(r.Consumed.Offset)},
		}
	case keyRecord:
		if r.Key.IsNull() {
			return ch, &misfit{pgsql.CodeNotNull, "pk.mode is record_key, and the record's key is null"}
		}
		if ch.key, isObject = fieldsOf(r.Key); !isObject {
			ch.key = []connect.Field{{Value: r.Key}}
		} else if schema := r.Key.Schema(); schema != nil {
			ch.key = slices.Clone(ch.key)
			for i, f := range ch.key {
				ch.key[i].Value = f.Value.WithSchema(schema.Field(f.Name))
			}
		}
	}
	ch.fields = c.adjust(ch.fields, ch.schema)
	return ch, nil
}

var partitionSchema = &connect.Schema{Type: connect.TypeInt32}

// keyNames returns the key's columns as far as the config names them.
func (c *sinkConfig) keyNames() []string {
	switch {
	case c.KeyMode == keyNone:
		return nil
	case c.KeyMode == keyKafka && len(c.KeyFields) == 0:
		return kafkaKeyColumns
	}
	return c.KeyFields
}

func fieldsOf(v connect.Value) ([]connect.Field, bool) {
	if v.Type() != connect.TypeMap {
		return v.Fields(), v.Type() == connect.TypeStruct
	}
	fields := make([]connect.Field, len(v.Entries()))
	for i, e := range v.Entries() {
		fields[i] = connect.Field{Name: e.Key.String(), Value: e.Value}
	}
	return fields, true
}

// adjust applies replace.null.with.default and timestamp.fields.list, on a copy.
func (c *sinkConfig) adjust(fields []connect.Field, schema *connect.Schema) []connect.Field {
	useDefaults := c.NullDefault && schema != nil
	if len(c.TimestampFields) == 0 && !useDefaults {
		return fields
	}
	fields = slices.Clone(fields)
	for i := range fields {
		f := &fields[i]
		if useDefaults && f.Value.IsNull() {
			if member := schema.Field(f.Name); member != nil {
				f.Value = member.Default
			}
		}
		if f.Value.Type().IsInt() && slices.Contains(c.TimestampFields, f.Name) {
			if c.TimestampUnit == "nanoseconds" {
				f.Value = connect.Timestamp(time.Unix(0, f.Value.Int()))
			} else {
				f.Value = connect.Timestamp(time.UnixMicro(f.Value.Int()))
			}
		}
	}
	return fields
}

func (c *sinkConfig) whitelisted(field string) bool {
	return len(c.Whitelist) == 0 || slices.Contains(c.Whitelist, field)
}

// ownKey returns the fields that the change would be keyed by if no table had a say.
func (c *sinkConfig) ownKey(ch change) []connect.Field {
	if c.KeyMode == keyValue {
		return ch.fields
	}
	return ch.key
}
