package poll

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/connectd-io/connectd/connect"
)

const day = 24 * time.Hour

// A decoder makes a field of a column. For a value that the field's type cannot
// hold, such as a numeric NaN, it returns a string in the server's syntax.
type decoder struct {
	schema connect.Schema
	cast   string // applied to the column in the query
	binary bool   // the format that decode takes
	decode func(data []byte) connect.Value
}

func fromText(t connect.Type, decode func(text string) connect.Value) decoder {
	return decoder{schema: connect.Schema{Type: t}, decode: func(data []byte) connect.Value { return decode(string(data)) }}
}

func fromBinary(t connect.Type, decode func(data []byte) connect.Value) decoder {
	return decoder{schema: connect.Schema{Type: t}, binary: true, decode: decode}
}

func (s *settings) decoderOf(c column) decoder {
	switch c.typ {
	case pgtype.BoolOID:
		return fromBinary(connect.TypeBool, func(data []byte) connect.Value { return connect.Bool(data[0] != 0) })
	case pgtype.BitOID:
		if c.modifier == 1 {
			return fromText(connect.TypeBool, func(text string) connect.Value { return connect.Bool(text == "1") })
		}
	case pgtype.Int2OID:
		return integer(connect.TypeInt16, connect.Int16)
	case pgtype.Int4OID:
		return integer(connect.TypeInt32, connect.Int32)
	case pgtype.Int8OID, pgtype.OIDOID:
		return integer(connect.TypeInt64, connect.Int64)
	case pgtype.Float4OID:
		return fromBinary(connect.TypeFloat32, func(data []byte) connect.Value {
			return connect.Float32(math.Float32frombits(binary.BigEndian.Uint32(data)))
		})
	case pgtype.Float8OID:
		return double("")
	case moneyOID:
		return double("::numeric::float8")
	case pgtype.NumericOID:
		if precision, scale, declared := c.digits(); declared {
			return s.numeric(precision, scale)
		}
	case pgtype.ByteaOID:
		return fromBinary(connect.TypeBytes, func(data []byte) connect.Value { return connect.Bytes(bytes.Clone(data)) })
	case pgtype.DateOID:
		return fromBinary(connect.TypeDate, decodeDate)
	case pgtype.TimeOID, pgtype.TimetzOID:
		return s.timeOfDay()
	case pgtype.TimestampOID:
		return s.timestamp(s.Zone.Location)
	case pgtype.TimestamptzOID:
		return s.timestamp(time.UTC)
	}
	return fromText(connect.TypeString, connect.String)
}

const moneyOID = 790

func integer[N int8 | int16 | int32 | int64](t connect.Type, value func(N) connect.Value) decoder {
	return fromText(t, func(text string) connect.Value {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || int64(N(n)) != n {
			return connect.String(text)
		}
		return value(N(n))
	})
}

func double(cast string) decoder {
	d := fromBinary(connect.TypeFloat64, func(data []byte) connect.Value {
		return connect.Float64(math.Float64frombits(binary.BigEndian.Uint64(data)))
	})
	d.cast = cast
	return d
}

func (s *settings) numeric(precision, scale int) decoder {
	const longDigits = 18
	eager := s.NumericMapping == "best_fit_eager_double"
	bestFit := eager || s.NumericMapping == "best_fit"
	whole := bestFit && scale <= 0 || s.NumericMapping == "precision_only" && scale == 0
	switch digits := precision - scale; {
	case whole && digits <= 2:
		return integer(connect.TypeInt8, connect.Int8)
	case whole && digits <= 4:
		return integer(connect.TypeInt16, connect.Int16)
	case whole && digits <= 9:
		return integer(connect.TypeInt32, connect.Int32)
	case whole && digits <= longDigits:
		return integer(connect.TypeInt64, connect.Int64)
	case scale > 0 && (eager || bestFit && precision <= longDigits):
		return fromText(connect.TypeFloat64, func(text string) connect.Value {
			f, err := strconv.ParseFloat(text, 64)
			if err != nil {
				return connect.String(text)
			}
			return connect.Float64(f)
		})
	}
	d := fromText(connect.TypeDecimal, func(text string) connect.Value {
		v, err := connect.ParseDecimal(text)
		if err != nil {
			return connect.String(text)
		}
		return v
	})
	d.schema.Scale = scale
	d.schema.Parameters = []connect.Field{{Name: "connect.decimal.precision", Value: connect.String(strconv.Itoa(precision))}}
	return d
}

func decodeDate(data []byte) connect.Value {
	days := int32(binary.BigEndian.Uint32(data))
	if days == math.MinInt32 || days == math.MaxInt32 {
		return connect.String(infinity(days < 0))
	}
	return connect.Date(time.Unix(year2000+int64(days)*86400, 0).UTC())
}

// timeOfDay gives the time in UTC on 1 January 1970, as JDBC does.
func (s *settings) timeOfDay() decoder {
	_, east := time.Unix(0, 0).In(s.Zone.Location).Zone()
	return fromBinary(connect.TypeTime, func(data []byte) connect.Value {
		since, west := time.Duration(binary.BigEndian.Uint64(data))*time.Microsecond, -east
		if len(data) > 8 {
			west = int(int32(binary.BigEndian.Uint32(data[8:])))
		} else if since == day {
			return connect.String("24:00:00")
		}
		return connect.Time((since + time.Duration(west)*time.Second + day) % day)
	})
}

// timestamp decodes a column whose values are the wall clock of zone.
func (s *settings) timestamp(zone *time.Location) decoder {
	count := func(perSecond int64) func(time.Time) connect.Value {
		return func(t time.Time) connect.Value {
			if limit := math.MaxInt64 / perSecond; t.Unix() >= limit || t.Unix() < -limit {
				return connect.String(serverTime(t.In(s.Zone.Location), "-01-02 15:04:05.999999-07:00:00"))
			}
			return connect.Int64(t.Unix()*perSecond + int64(t.Nanosecond())/(1e9/perSecond))
		}
	}
	spelt := func(number func(time.Time) connect.Value) func(time.Time) connect.Value {
		return func(t time.Time) connect.Value { return connect.String(number(t).String()) }
	}
	iso := func(layout string) func(time.Time) connect.Value {
		return func(t time.Time) connect.Value { return connect.String(t.In(s.Zone.Location).Format(layout)) }
	}
	typ, value := connect.TypeString, connect.Timestamp
	switch s.Granularity {
	case "micros_long":
		typ, value = connect.TypeInt64, count(1e6)
	case "nanos_long":
		typ, value = connect.TypeInt64, count(1e9)
	case "micros_string":
		value = spelt(count(1e6))
	case "nanos_string":
		value = spelt(count(1e9))
	case "micros_iso_datetime_string":
		value = iso("2006-01-02T15:04:05.000000")
	case "nanos_iso_datetime_string":
		value = iso("2006-01-02T15:04:05.000000000")
	default:
		typ = connect.TypeTimestamp
	}
	return fromBinary(typ, func(data []byte) connect.Value {
		at := stamp(binary.BigEndian.Uint64(data))
		if !at.isFinite() {
			return connect.String(at.String())
		}
		return value(at.in(zone))
	})
}

// A shape makes records' values of rows.
type shape struct {
	columns  []column
	decoders []decoder
	schema   *connect.Schema
	variant  *connect.Schema // the last one made for a row that does not fit schema
}

func (s *settings) shapeOf(l *layout) *shape {
	sh := &shape{columns: l.columns, schema: &connect.Schema{Type: connect.TypeStruct, Name: l.Name}}
	for _, c := range l.columns {
		d := s.decoderOf(c)
		d.schema.Optional = !c.notNull
		sh.decoders = append(sh.decoders, d)
		sh.schema.Fields = append(sh.schema.Fields, connect.SchemaField{Name: c.name, Schema: &d.schema})
	}
	return sh
}

func (sh *shape) value(row [][]byte) connect.Value {
	fields := make([]connect.Field, len(sh.columns))
	for i := range fields {
		if fields[i].Name = sh.columns[i].name; row[i] != nil {
			fields[i].Value = sh.decoders[i].decode(row[i])
		}
	}
	return connect.Struct(fields...).WithSchema(sh.schemaFor(fields))
}

// schemaFor bends the schema to a row that does not fit it: one with a NaN, or
// with the null that an outer join makes of a NOT NULL column.
func (sh *shape) schemaFor(fields []connect.Field) *connect.Schema {
	var bent []connect.SchemaField
	for i, f := range fields {
		declared := sh.schema.Fields[i].Schema
		if f.Value.Type() == declared.Type || f.Value.IsNull() && declared.Optional {
			continue
		}
		if bent == nil {
			bent = slices.Clone(sh.schema.Fields)
		}
		if f.Value.IsNull() {
			optional := *declared
			optional.Optional, bent[i].Schema = true, &optional
		} else {
			bent[i].Schema = &connect.Schema{Type: connect.TypeString, Optional: declared.Optional}
		}
	}
	if bent == nil {
		return sh.schema
	}
	// Converters cache by the schema's address.
	if sh.variant == nil || !slices.EqualFunc(bent, sh.variant.Fields, func(a, b connect.SchemaField) bool {
		return a.Schema.Type == b.Schema.Type && a.Schema.Optional == b.Schema.Optional
	}) {
		sh.variant = &connect.Schema{Type: connect.TypeStruct, Name: sh.schema.Name, Fields: bent}
	}
	return sh.variant
}
