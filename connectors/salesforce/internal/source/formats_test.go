package source

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hamba/avro/v2"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connectors/salesforce/internal/sfapi"
	"github.com/connectd-io/connectd/internal/sfsim"
)

// wideEvent has fields F0 to F69, of which F1 and F4 are compound.
func wideEvent(tb testing.TB) *avro.RecordSchema {
	tb.Helper()
	fields := make([]string, 70)
	for i := range fields {
		kind := map[int]string{
			1: `"string",{"type":"record","name":"R","fields":[{"name":"A","type":"string"},{"name":"B","type":"string"},{"name":"C","type":"string"}]}`,
			4: `"R"`,
		}[i]
		if kind == "" {
			kind = `"string"`
		}
		fields[i] = fmt.Sprintf(`{"name":"F%d","type":["null",%s]}`, i, kind)
	}
	schema, err := sfapi.ParseEventSchema("wide", `{"type":"record","name":"E","fields":[`+strings.Join(fields, ",")+`]}`)
	if err != nil {
		tb.Fatal(err)
	}
	return schema.Record
}

func TestBitmaps(t *testing.T) {
	const refused = "refused"
	for entry, want := range map[string]string{
		"0x400800": "F11,F22", "0x200000000000000002": "F1,F69", "0x00": "", "0x8": "F3", "4-0x06": "F4.B,F4.C", "1-0x01": "F1.A",
		"0x400000000000000000": refused, "4-0x08": refused, "2-0x01": refused, "70-0x01": refused, "-1-0x01": refused, "0xZZ": refused, "7": refused, "": refused,
	} {
		names, err := markedFields(wideEvent(t), connect.Array(connect.String(entry)))
		got := strings.Join(names, ",")
		if err != nil {
			got = refused
		}
		equal(t, "fields of "+entry, got, want)
	}
}

func FuzzBitmaps(f *testing.F) {
	event := wideEvent(f)
	f.Add("0x400800")
	f.Add("4-0x06")
	f.Fuzz(func(t *testing.T, entry string) {
		names, _ := markedFields(event, connect.Array(connect.String(entry)))
		for _, name := range names {
			if parent, _, isPart := strings.Cut(name, "."); isPart && parent != "F1" && parent != "F4" {
				t.Errorf("%q marks %s, which is no field", entry, name)
			}
		}
	})
}

func TestCompoundInAFieldOfSeveralTypesIsJSONText(t *testing.T) {
	fields, err := avroFields(wideEvent(t), 0)
	if err != nil {
		t.Fatal(err)
	}
	v := conform(recordSchema("E", fields), parse(t, `{"F1":{"A":"a","B":null}}`), connect.Value{})
	equal(t, "F1", member(v, "F1").Text(), `{"A":"a","B":null}`)
}

func TestRecursiveSchemaIsRefused(t *testing.T) {
	schema, err := sfapi.ParseEventSchema("loop", `{"type":"record","name":"E","fields":[{"name":"Self","type":["null","E"]}]}`)
	if err != nil {
		t.Fatal(err)
	}
	_, err = avroFields(schema.Record, 0)
	contains(t, fmt.Sprint(err), "nested too deeply")
}

const javaOffset = `{"offsetVersion":"1","mode":"EVENT_DRIVEN","replayId":"AAAAAAAYQL0AE04tY29yZTEuc2ZkYy04dGd0dDU=","probeReplayId":"AAAAAAAAAAEAAA==",` +
	`"snapshotCompletionTimestamp":1706693400000,"commitTimestamp":1706693401000,"lastSystemModstamp":"2024-01-31T09:29:00.123Z"}`

func TestJavaOffsetSurvivesWhole(t *testing.T) {
	o, err := parseOffset(parse(t, javaOffset))
	equal(t, "error", err, nil)
	equal(t, "offset", jsonOf(o.value()), javaOffset)
	equal(t, "replay number", replayNumber(o.replayID), "1589437")
	equal(t, "a short id's number", replayNumber([]byte{1, 0}), "256")
}

func FuzzOffset(f *testing.F) {
	f.Add(javaOffset)
	f.Add(`{"mode":"SNAPSHOT","snapshotJobId":"750","snapshotLocator":"x","snapshotRows":3}`)
	f.Fuzz(func(t *testing.T, text string) {
		v, _ := connect.ParseJSON([]byte(text))
		if o, err := parseOffset(v); err == nil {
			again, err := parseOffset(o.value())
			equal(t, "error", err, nil)
			equal(t, "mode", again.mode, o.mode)
			equal(t, "replay id", string(again.resumeID()), string(o.resumeID()))
		}
	})
}

func TestResumesFromTheJavaConnectorsOffsets(t *testing.T) {
	const afterA = `"AAAAAAAPQkMAE2Nvbm5lY3RkLnNpbXVsYXRvcjE="`
	inAnHour := time.Now().Add(time.Hour)
	for name, tt := range map[string]struct {
		offset, mode string
		want         []string
	}{
		"in the snapshot": {`"mode":"SNAPSHOT","probeReplayId":` + afterA, "event_driven", []string{"created a", "created b", "created b"}},
		"at the handover": {
			fmt.Sprintf(`"mode":"EVENT_DRIVEN","probeReplayId":%s,"snapshotCompletionTimestamp":%d`, afterA, inAnHour.UnixMilli()),
			"event_driven", []string{"created b"},
		},
		"streaming": {`"mode":"EVENT_DRIVEN","probeReplayId":"AAAA","replayId":` + afterA, "event_driven", []string{"created b"}},
		"polling":   {`"mode":"POLLING","lastSystemModstamp":"` + inAnHour.UTC().Format(sfapi.DateTimeLayout) + `"`, "polling", []string{"created b"}},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOrg(t, sfsim.Options{})
			o.accounts("a")
			o.pass(2 * time.Hour)
			o.accounts("b")
			r := o.resume(stored(t, `{"offsetVersion":"1",`+tt.offset+`}`), "sf.gap.recovery=fail", "sf.realtime.mode="+tt.mode)
			r.expect(tt.want...)
			r.expectNoMore()
		})
	}
}

func TestBadStoredOffsetIsNamedAndNotIgnored(t *testing.T) {
	o := newOrg(t, sfsim.Options{})
	for field, value := range map[string]string{
		"offsetVersion": `"2"`, "mode": `"LIVE"`, "replayId": "-1", "probeReplayId": `"?"`, "commitTimestamp": `"now"`, "lastSystemModstamp": `"31/1/2024"`,
	} {
		o.resume(stored(t, `{"`+field+`":`+value+`}`)).expectFailure(field+" must be", "reset its offsets")
	}
}

func TestCellOfTheWrongTypeIsNamedWithoutItsValue(t *testing.T) {
	for _, kind := range []string{"boolean", "int", "long", "currency", "date", "datetime", "time"} {
		table, err := newTable("X", &sfapi.Object{Fields: []sfapi.Field{{Name: "Id"}, {Name: "F", Type: kind}}}, nil)
		equal(t, "error", err, nil)
		_, err = table.value(row{"001", "secret"}, created)
		contains(t, fmt.Sprint(err), "field F of record 001", kind)
		equal(t, "quotes the value", strings.Contains(fmt.Sprint(err), "secret"), false)
	}
}

func TestFieldWhoseTypeChangedSinceTheEventIsNotFilled(t *testing.T) {
	table, err := newTable("X", &sfapi.Object{Fields: []sfapi.Field{{Name: "Id"}, {Name: "Text"}, {Name: "Day", Type: "date"}, {Name: "Count", Type: "int"}}}, nil)
	equal(t, "error", err, nil)
	for column, want := range map[string]string{"Text": "null", "Day": "null", "Count": "7.0"} {
		v, err := filler{table: table, current: row{"001", "abc", "2024-01-31", "7"}}.read(column, connect.TypeFloat64)
		equal(t, "error", err, nil)
		equal(t, column, v.String(), want)
	}
}
