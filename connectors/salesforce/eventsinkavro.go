package salesforce

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hamba/avro/v2"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connectors/salesforce/internal/sfapi"
)

// An eventEncoder turns record values into the Avro payloads of one platform event.
type eventEncoder struct {
	schema  *sfapi.EventSchema
	names   []string
	userID  string
	skipped *skipLog
}

func newEventEncoder(schema *sfapi.EventSchema, userID string, skipped *skipLog) *eventEncoder {
	e := &eventEncoder{schema: schema, userID: userID, skipped: skipped}
	for _, f := range schema.Record.Fields() {
		e.names = append(e.names, f.Name())
	}
	return e
}

func (e *eventEncoder) encode(value connect.Value) ([]byte, error) {
	members, err := membersOf(value)
	if err != nil {
		return nil, err
	}
	for _, m := range members {
		if !hasName(e.names, m.Name) && !isMetadata(m.Name) {
			e.skipped.field(m.Name)
		}
	}
	w, isEmpty := avro.NewWriter(nil, 256), true
	for _, f := range e.schema.Record.Fields() {
		v := memberNamed(members, f.Name())
		switch f.Name() { // as in REST, these two are the org's own, whatever the record says
		case "CreatedDate":
			v = connect.Int64(time.Now().UnixMilli())
		case "CreatedById":
			v = connect.String(e.userID)
		default:
			isEmpty = isEmpty && isBlank(v)
		}
		if err := writeEventField(w, f, v); err != nil {
			return nil, err
		}
	}
	switch {
	case isEmpty && len(e.names) > 2:
		return nil, rowRejection("INVALID_FIELD", "", "the record has no field that can be written to %s", e.schema.Record.Name())
	case w.Buffered() > sfapi.MaxEventBytes:
		return nil, rowRejection("EVENT_TOO_LARGE", "", "the event has %d bytes, and Salesforce takes 1 MB", w.Buffered())
	}
	return w.Buffer(), nil
}

// eventFieldTypes gives the describe type whose rules an Avro type follows.
var eventFieldTypes = map[avro.Type]string{
	avro.String: "string", avro.Boolean: "boolean", avro.Double: "double", avro.Int: "int", avro.Long: "long",
}

func writeEventField(w *avro.Writer, f *avro.Field, v connect.Value) error {
	branches := sfapi.Branches(f.Type())
	choose := func(wanted func(avro.Type) bool) (avro.Type, bool) {
		i := slices.IndexFunc(branches, func(s avro.Schema) bool { return wanted(s.Type()) })
		if i < 0 {
			return "", false
		}
		if f.Type().Type() == avro.Union {
			w.WriteLong(int64(i))
		}
		return branches[i].Type(), true
	}
	if isBlank(v) {
		if _, nullable := choose(func(t avro.Type) bool { return t == avro.Null }); nullable {
			return nil
		}
		if branches[0].Type() != avro.Boolean {
			return rowRejection("REQUIRED_FIELD_MISSING", f.Name(), "%s is required", f.Name())
		}
	}
	avroType, ok := choose(func(t avro.Type) bool { return eventFieldTypes[t] != "" })
	if !ok {
		return rowRejection("INVALID_TYPE_ON_FIELD_IN_RECORD", f.Name(), "%s has a type that this sink cannot publish", f.Name())
	}
	// Dates and times are plain longs; only the doc, such as Data:DateTime:00N..., tells them from counts.
	if t, isInstant := instantOf(v); isInstant && avroType == avro.Long && (!v.Type().IsInt() || strings.Contains(f.Doc(), ":Date")) {
		v = connect.Int64(t.UnixMilli())
	}
	cell, err := cellOf(&sfapi.Field{Name: f.Name(), Type: eventFieldTypes[avroType]}, v)
	if err != nil {
		return err
	}
	switch avroType {
	case avro.String:
		w.WriteString(cell.Text)
	case avro.Boolean:
		w.WriteBool(cell.Text == "true")
	case avro.Double:
		number, err := strconv.ParseFloat(cell.Text, 64)
		if err != nil {
			return rowRejection("NUMBER_OUTSIDE_VALID_RANGE", f.Name(), "%s is out of range", f.Name())
		}
		w.WriteDouble(number)
	default:
		n, _ := strconv.ParseInt(cell.Text, 10, 64) // cellOf vouches for it
		w.WriteLong(n)
	}
	return nil
}
