package sfsim

import (
	"bytes"
	"cmp"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/hamba/avro/v2"
)

// eventSchema is the Avro schema of one version of an object's events.
type eventSchema struct {
	json   string
	table  *table
	fields []*field // in order, after the header if there is one
}

var (
	changeTypes = []string{"CREATE", "UPDATE", "DELETE", "UNDELETE", "GAP_CREATE", "GAP_UPDATE", "GAP_DELETE", "GAP_UNDELETE", gapOverflow, "SNAPSHOT"}
	notInEvents = []string{"Id", "IsDeleted", "SystemModstamp", "ReplayId", "EventUuid"}
	recordNames = map[Type]string{Address: "Address", Location: "Location", PersonName: "PersonName"}
	docNames    = map[Type]string{
		Reference: "EntityId", Boolean: "Boolean", Int: "Integer", Long: "Long", Double: "Double", Currency: "Currency", Percent: "Percent",
		Date: "DateOnly", DateTime: "DateTime", Time: "TimeOnly", Address: "Address", Location: "Location", PersonName: "PersonName",
	}
)

func newEventSchema(t *table) *eventSchema {
	schema := &eventSchema{table: t}
	var fields []object
	if !t.isEvent() {
		fields = append(fields, object{"name": "ChangeEventHeader", "type": headerSchema()})
	}
	defined := map[string]bool{}
	for _, f := range t.fields {
		if f.parent == nil && f.Type != Base64 && !slices.Contains(notInEvents, f.Name) {
			schema.fields = append(schema.fields, f)
			fields = append(fields, t.avroField(f, defined))
		}
	}
	schema.json = string(appendJSON(nil, object{"type": "record", "name": path.Base(t.topic), "namespace": "com.sforce.eventbus", "fields": fields}))
	return schema
}

func headerSchema() object {
	texts := object{"type": "array", "items": "string"}
	return object{"type": "record", "name": "ChangeEventHeader", "fields": []object{
		{"name": "entityName", "type": "string"},
		{"name": "recordIds", "type": texts},
		{"name": "changeType", "type": object{"type": "enum", "name": "ChangeType", "symbols": changeTypes}},
		{"name": "changeOrigin", "type": "string"},
		{"name": "transactionKey", "type": "string"},
		{"name": "sequenceNumber", "type": "int"},
		{"name": "commitTimestamp", "type": "long"},
		{"name": "commitNumber", "type": "long"},
		{"name": "commitUser", "type": "string"},
		{"name": "nulledFields", "type": texts},
		{"name": "diffFields", "type": texts},
		{"name": "changedFields", "type": texts},
	}}
}

// avroField defines a compound's record on first use, and refers to it by name after that.
func (t *table) avroField(f *field, defined map[string]bool) object {
	doc := cmp.Or(docNames[f.Type], "Text")
	if t.mandatory(f) {
		return object{"name": f.Name, "type": t.avroType(f), "doc": f.Name + ":" + doc}
	}
	record := func(name string, parts []*field) any {
		if defined[name] {
			return name
		}
		defined[name] = true
		var fields []object
		for _, part := range parts {
			fields = append(fields, object{"name": part.partName, "type": []string{"null", t.avroType(part)}, "default": nil})
		}
		return object{"type": "record", "name": name, "fields": fields}
	}
	union := []any{"null", t.avroType(f)}
	switch {
	case f.parts != nil:
		union[1] = record(recordNames[f.Type], f.parts)
	case t.Name == "Account" && f.Name == "Name":
		union = append(union, record("Switchable_PersonName", []*field{{partName: "Salutation"}, {partName: "FirstName"}, {partName: "LastName"}}))
	}
	return object{"name": f.Name, "type": union, "doc": "Data:" + doc, "default": nil}
}

// mandatory reports whether f is bare in the schema, not in a union with null.
func (t *table) mandatory(f *field) bool {
	return t.isEvent() && (f.Name == "CreatedDate" || f.Name == "CreatedById")
}

func (t *table) avroType(f *field) string {
	switch {
	case f.Type.isDecimal() || f.Type.isNumber() && t.isEvent():
		return "double"
	case f.Type.isTemporal():
		return "long"
	case f.Type == Boolean || f.Type.isNumber():
		return string(f.Type)
	}
	return "string"
}

// midnight is what a time of day counts from, in the year that time.Parse gives it.
var midnight = time.Date(0, time.January, 1, 0, 0, 0, 0, time.UTC)

func (t Type) epochMillis() int64 {
	if t == Time {
		return midnight.UnixMilli()
	}
	return 0
}

func (t *table) encodeFields(w *avro.Writer, fields []*field, row Row) {
	for _, f := range fields {
		present := f.populated(row)
		if !t.mandatory(f) {
			if !present {
				w.WriteLong(0)
				continue
			}
			w.WriteLong(1)
		}
		switch value, kind := row[f.Name], t.avroType(f); {
		case f.parts != nil:
			t.encodeFields(w, f.parts, row)
		case f.Type.isTemporal():
			at, _ := f.Type.parseTime(value)
			w.WriteLong(at.UnixMilli() - f.Type.epochMillis())
		case kind == "double":
			number, _ := decimal(value).Float64()
			w.WriteDouble(number)
		case kind == "boolean":
			w.WriteBool(value == "true")
		case kind == "string":
			w.WriteString(value)
		default:
			w.WriteLong(decimal(value).Num().Int64())
		}
	}
}

// decode reads a platform event. It reports false if the payload is not exactly one datum of the schema.
func (schema *eventSchema) decode(payload []byte) (Row, bool) {
	// The extra byte is left over if, and only if, the datum ends where the payload does.
	r := avro.NewReader(bytes.NewReader(append(slices.Clip(payload), 0)), len(payload)+1)
	row := Row{}
	for _, f := range schema.fields {
		if !schema.table.mandatory(f) {
			if branch := r.ReadLong(); branch == 0 {
				continue
			} else if branch != 1 {
				return nil, false
			}
		}
		switch schema.table.avroType(f) {
		case "long":
			row[f.Name] = time.UnixMilli(r.ReadLong() + f.Type.epochMillis()).UTC().Format(layouts[f.Type][0])
		case "double":
			row[f.Name] = strconv.FormatFloat(r.ReadDouble(), 'g', -1, 64)
		case "boolean":
			row[f.Name] = strconv.FormatBool(r.ReadBool())
		default:
			row[f.Name] = r.ReadString()
		}
	}
	r.Read(make([]byte, 1))
	complete := r.Error == nil
	r.Read(make([]byte, 1))
	return row, complete && r.Error != nil
}

func writeStrings(w *avro.Writer, list []string) {
	if len(list) > 0 {
		w.WriteLong(int64(len(list)))
	}
	for _, text := range list {
		w.WriteString(text)
	}
	w.WriteLong(0)
}
