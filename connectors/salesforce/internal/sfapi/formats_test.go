package sfapi

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hamba/avro/v2"
	"pgregory.net/rapid"
)

func readCSV(data []byte) ([][]string, error) {
	table, err := openTable("test", io.NopCloser(bytes.NewReader(data)))
	if err != nil {
		return nil, err
	}
	rows := [][]string{table.Columns}
	for {
		row, err := table.Read()
		if errors.Is(err, io.EOF) {
			return rows, nil
		} else if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
}

func TestCSVKeepsTextExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cell := rapid.StringOf(rapid.SampledFrom([]rune("a,\"\r\n\x00é ")))
		width := rapid.IntRange(1, 4).Draw(t, "width")
		want := rapid.SliceOfN(rapid.SliceOfN(cell, width, width), 1, 5).Draw(t, "rows")
		var data []byte
		for _, row := range want {
			data = appendCSV(data, row)
		}
		if got, err := readCSV(data); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("read %q as %q, %v, want %q", data, got, err, want)
		}
	})
}

func TestCSVAsSalesforceWritesIt(t *testing.T) {
	long := strings.Repeat("x\n", 100_000)
	for input, want := range map[string][][]string{
		"":                            {nil},
		"A,B\r\n1,\r\n\"x\r\ny\",2":   {{"A", "B"}, {"1", ""}, {"x\r\ny", "2"}},
		"\"A\"\n\"" + long + "\"\n\n": {{"A"}, {long}},
		"A,B\n1\n":                    nil,
		"A\n\"open\n":                 nil,
		"A\n\"x\"y\n":                 nil,
	} {
		if got, err := readCSV([]byte(input)); !reflect.DeepEqual(got, want) || (err != nil) != (want == nil) {
			t.Errorf("read %.40q as %.40q, %v, want %.40q", input, got, err, want)
		}
	}
}

func FuzzCSV(f *testing.F) {
	f.Add([]byte("A,B\n\"a\"\"b\",\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		rows, err := readCSV(data)
		if err != nil || rows[0] == nil {
			return
		}
		var again []byte
		for _, row := range rows {
			again = appendCSV(again, row)
		}
		if got, err := readCSV(again); err != nil || !reflect.DeepEqual(got, rows) {
			t.Errorf("rewritten rows = %q, %v, want %q", got, err, rows)
		}
	})
}

func TestID18(t *testing.T) {
	for id, want := range map[string]string{
		"0015f00002JUZPD": "0015f00002JUZPDAA5", "0015f00002JUZPc": "0015f00002JUZPcAAP", "001Vr00000m4eGC": "001Vr00000m4eGCIAY",
		"001Vr00000m4eGCIAY": "001Vr00000m4eGCIAY", "001": "", "001Vr00000m4eG,": "",
	} {
		if got, ok := ID18(id); got != want || ok != (want != "") {
			t.Errorf("ID18(%q) = %q, %v, want %q", id, got, ok, want)
		}
	}
}

func TestQuote(t *testing.T) {
	if got, want := Quote("a\\') OR (Name!='\n"), `'a\\\') OR (Name!=\'\n'`; got != want {
		t.Errorf("Quote = %s, want %s", got, want)
	}
}

func TestTemporalText(t *testing.T) {
	want := time.Date(2024, 1, 31, 9, 30, 0, 0, time.UTC)
	for _, text := range []string{"2024-01-31T09:30:00.000+0000", "2024-01-31T09:30:00Z", "2024-01-31T10:30:00.000+01:00"} {
		if got, ok := ParseDateTime(text); !ok || !got.Equal(want) {
			t.Errorf("ParseDateTime(%q) = %v, %v, want %v", text, got, ok, want)
		}
	}
	if got, ok := ParseTime("23:00:00.250Z"); !ok || got != 23*time.Hour+250*time.Millisecond {
		t.Errorf("ParseTime = %v, %v, want 23h0m0.25s", got, ok)
	}
}

func TestParseFault(t *testing.T) {
	for text, want := range map[string]Fault{
		"MISSING_ARGUMENT:Ext__c not specified:--":          {"MISSING_ARGUMENT", "Ext__c not specified", nil},
		"REQUIRED_FIELD_MISSING:Missing: [A, B]:A B__c --":  {"REQUIRED_FIELD_MISSING", "Missing: [A, B]", []string{"A", "B__c"}},
		"INVALID_FIELD:no fields: here":                     {"INVALID_FIELD", "no fields: here", nil},
		"a sentence that may quote the record: and no code": {"BULK_ROW_FAILED", "a sentence that may quote the record: and no code", nil},
	} {
		if got := ParseFault(text); got.Code != want.Code || got.Text != want.Text || !slices.Equal(got.Fields, want.Fields) {
			t.Errorf("ParseFault(%q) = %q, want %q", text, got, want)
		}
	}
}

const testSchema = `{"type":"record","name":"E","fields":[
	{"name":"commitNumber","type":"long"},
	{"name":"changeType","type":{"type":"enum","name":"T","symbols":["CREATE","UPDATE"]}},
	{"name":"ids","type":{"type":"array","items":"string"}},
	{"name":"Billing","type":["null",{"type":"record","name":"Address","fields":[{"name":"City","type":["null","string"]}]}]},
	{"name":"Shipping","type":["null","string","Address"]}]}`

func testEvent(tb testing.TB) (*EventSchema, []byte) {
	tb.Helper()
	schema, err := ParseEventSchema("id", testSchema)
	if err != nil {
		tb.Fatal(err)
	}
	payload, err := avro.Marshal(schema.Record, map[string]any{
		"commitNumber": int64(1<<53 + 1), "changeType": "UPDATE", "ids": []string{"a", "b"}, "Billing": nil,
		"Shipping": map[string]any{"Address": map[string]any{"City": map[string]any{"string": "Oslo"}}},
	})
	if err != nil {
		tb.Fatal(err)
	}
	return schema, payload
}

func TestDecodeIsExactAndStrict(t *testing.T) {
	schema, payload := testEvent(t)
	const want = "{commitNumber=9007199254740993, changeType=UPDATE, ids=[a, b], Billing=null, Shipping={City=Oslo}}"
	if got, err := schema.Decode(payload); err != nil || got.String() != want {
		t.Errorf("Decode = %s, %v, want %s", got, err, want)
	}
	damaged := [][]byte{append(slices.Clone(payload), 0), {0, 0, 0xfe, 0xff, 0xff, 0xff, 0x7f}, {0, 40, 0, 0, 0}}
	for n := range payload {
		damaged = append(damaged, payload[:n])
	}
	for _, p := range damaged {
		if got, err := schema.Decode(p); err == nil || IsTransient(err) {
			t.Errorf("Decode(%x) = %s, %v, want a fatal error", p, got, err)
		}
	}
}

func FuzzDelivery(f *testing.F) {
	schema, payload := testEvent(f)
	f.Add([]byte(message{}.bytes(1, message{}.bytes(1, message{}.bytes(3, payload)).text(2, "replay")).number(4, 9)))
	f.Fuzz(func(t *testing.T, data []byte) {
		delivery, _, _ := parseDelivery(data)
		for _, e := range delivery.Events {
			if v, err := schema.Decode(e.Payload); err == nil && len(v.Fields()) != len(schema.Record.Fields()) {
				t.Errorf("Decode(%x) = %s, which lacks fields", e.Payload, v)
			}
		}
	})
}
