package connect

import (
	"log/slog"
	"math"
	"math/big"
	"strings"
	"testing"
	"time"
)

func distinctValues() []Value {
	return []Value{
		{}, Bool(false), Bool(true), Int8(1), Int16(1), Int32(1), Int64(1), Int64(-1), Float32(1), Float64(1), Float64(math.NaN()),
		Decimal(big.NewInt(1), 0), Decimal(big.NewInt(10), 1), String(""), String(strings.Clone("1")), String("2"), Bytes(nil), Bytes([]byte("1")),
		Date(time.Unix(0, 0).UTC()), Time(0), Timestamp(time.Unix(0, 0)), Timestamp(time.Unix(0, 1)),
		Array(), Array(Value{}), Array(Int8(1)), Map(), Map(Entry{String("a"), Value{}}), Map(Entry{String("b"), Value{}}),
		Struct(), Struct(Field{"a", Value{}}), Struct(Field{"b", Value{}}), Struct(Field{"a", Int8(1)}),
	}
}

func TestEqual(t *testing.T) {
	for i, v := range distinctValues() {
		for j, w := range distinctValues() {
			if got := v.Equal(w.WithSchema(new(Schema))); got != (i == j) {
				t.Errorf("%s %v equals %s %v: %v", v.Type(), v, w.Type(), w, got)
			}
		}
	}
}

func TestAccessorsOfAnotherTypeGiveZero(t *testing.T) {
	for _, v := range distinctValues() {
		is := v.Type()
		for accessor, wrong := range map[string]bool{
			"Bool":    v.Bool() && is != TypeBool,
			"Int":     v.Int() != 0 && !is.IsInt(),
			"Float":   v.Float() != 0 && is != TypeFloat32 && is != TypeFloat64,
			"Text":    v.Text() != "" && is != TypeString && is != TypeDecimal,
			"Time":    v.Time().IsZero() == (is == TypeDate || is == TypeTime || is == TypeTimestamp),
			"Bytes":   (v.Bytes() != nil) != (is == TypeBytes),
			"Items":   (v.Items() != nil) != (is == TypeArray),
			"Entries": (v.Entries() != nil) != (is == TypeMap),
			"Fields":  (v.Fields() != nil) != (is == TypeStruct),
		} {
			if wrong {
				t.Errorf("%s of %s %v is wrong", accessor, is, v)
			}
		}
	}
}

func TestFieldTellsAbsentFromNull(t *testing.T) {
	member := &Schema{Type: TypeString, Optional: true}
	v := Struct(Field{"a", Value{}}).WithSchema(&Schema{Type: TypeStruct, Fields: []SchemaField{{"a", member}}})
	if got, ok := v.Field("a"); !ok || !got.IsNull() || got.Schema() != member {
		t.Errorf("Field(a) = %v with schema %v, %v", got, got.Schema(), ok)
	}
	if _, ok := v.Field("A"); ok {
		t.Error("Field(A) is present")
	}
}

func TestTextForms(t *testing.T) {
	late := time.Date(2026, 3, 29, 1, 30, 0, 654321000, time.FixedZone("", 5*3600+1800))
	pair := Struct(Field{"a", Int8(1)}, Field{"b", Value{}}, Field{"c", String("x")})
	for _, tt := range []struct {
		v          Value
		text, json string
	}{
		{Value{}, "null", `null`},
		{Int8(-128), "-128", `-128`},
		{Float32(0.1), "0.1", `0.1`},
		{Float64(100), "100.0", `100.0`},
		{Float64(1e7), "1.0E7", `1.0E7`},
		{Float64(-0.00099), "-9.9E-4", `-9.9E-4`},
		{Float64(math.Inf(-1)), "-Infinity", `"-Infinity"`},
		{String("a\"\n"), "a\"\n", `"a\"\n"`},
		{Bytes([]byte{0, 255}), "AP8=", `"AP8="`},
		{Date(late), "2026-03-29", `"2026-03-29"`},
		{Time(90*time.Minute + time.Microsecond), "01:30:00.000001", `"01:30:00.000001"`},
		{Timestamp(late), "2026-03-28T20:00:00.654321Z", `"2026-03-28T20:00:00.654321Z"`},
		{Array(Int8(1), String("x")), "[1, x]", `[1,"x"]`},
		{Map(Entry{Int8(1), Bool(true)}), "{1=true}", `{"1":true}`},
		{pair, "{a=1, b=null, c=x}", `{"a":1,"b":null,"c":"x"}`},
		{pair.WithSchema(&Schema{Type: TypeStruct}), "Struct{a=1,c=x}", `{"a":1,"b":null,"c":"x"}`},
	} {
		if got := tt.v.String(); got != tt.text {
			t.Errorf("String = %q, want %q", got, tt.text)
		}
		if got, err := tt.v.AppendJSON(nil); err != nil || string(got) != tt.json {
			t.Errorf("AppendJSON = %s, %v, want %s", got, err, tt.json)
		}
	}
}

func TestLogsShowNoValue(t *testing.T) {
	var out strings.Builder
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", String("canary"), "password", Secret("canary"))
	if strings.Contains(out.String(), "canary") || !strings.Contains(out.String(), "[string]") {
		t.Errorf("log = %s", &out)
	}
}
