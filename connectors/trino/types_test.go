package trino

import (
	"regexp"
	"strings"
	"testing"

	"github.com/connectd-io/connectd/connect"
)

// canary is a payload value or a secret, which no error may show.
const canary = "canary-in-the-payload"

// Each case is JSON for a column, and either SQL for what is stored or the code of its rejection.
var valueCases = []struct{ typ, given, want, code string }{
	{"boolean", `"TRUE"`, "true", ""},
	{"tinyint", "-128", "-128", ""},
	{"tinyint", "128", "", codeOutOfRange},
	{"bigint", "-9223372036854775808", "-9223372036854775808", ""},
	{"bigint", "9223372036854775808", "", codeOutOfRange},
	{"integer", "1.50e2", "150", ""},
	{"integer", "1.5", "", codeOutOfRange},
	{"integer", "1e150000", "", codeOutOfRange},
	{"integer", `"` + canary + `"`, "", codeWrongType},
	{"decimal(38,9)", "-12345678901234567890123456789.123456789", "DECIMAL '-12345678901234567890123456789.123456789'", ""},
	{"decimal(2,2)", "0.05", "0.05", ""},
	{"decimal(5,2)", "1.005", "", codeOutOfRange},
	{"decimal(5,2)", "1000", "", codeOutOfRange},
	{"real", "0.1", "REAL '0.1'", ""},
	{"real", "1e39", "", codeOutOfRange},
	{"double", "0.30000000000000004", "0.1e0 + 0.2e0", ""},
	{"double", "9007199254740993", "", codeOutOfRange},
	{"varchar", `"a\u0000'\n\\"`, `U&'a\0000''\000A\\'`, ""},
	{"varchar", `"NULL"`, "'NULL'", ""},
	{"varchar", `{"n":1e150000}`, `'{"n":1e150000}'`, ""},
	{"varchar(2)", `"😀é"`, `U&'\+01F600\00E9'`, ""},
	{"varchar(2)", `"ab "`, "", codeBadCast},
	{"char(3)", `"a"`, "CAST('a' AS char(3))", ""},
	{"varbinary", `"é"`, "X'c3a9'", ""},
	{"uuid", `"01234567-89AB-cdef-0123-456789abcdee"`, "UUID '01234567-89ab-cdef-0123-456789abcdee'", ""},
	{"json", `{"n":123456789012345678901234567890,"x":0.1,"s":"'"}`, `JSON '{"n":123456789012345678901234567890,"s":"''","x":0.1}'`, ""},
	{"json", `"[1]"`, "JSON '[1]'", ""},
	{"json", `[0.12345678901234567890123]`, "", codeOutOfRange},
	{"json", `{"n":1e150000}`, "", codeOutOfRange},
	{"date", "1", "DATE '1970-01-02'", ""},
	{"date", `"2026-02-30"`, "", codeWrongType},
	{"date", `"2026-02-03T04:00:00Z"`, "", codeOutOfRange},
	{"time(3)", "3600001", "TIME '01:00:00.001'", ""},
	{"time(0)", `"01:00:00.5"`, "", codeOutOfRange},
	{"timestamp(0)", `"2026-01-02T03:04:05+01:00"`, "TIMESTAMP '2026-01-02 02:04:05'", ""},
	{"timestamp(3)", `"2026-01-02 03:04:05.0001"`, "", codeOutOfRange},
	{"timestamp(12) with time zone", `"2026-01-02T03:04:05.123456789Z"`, "TIMESTAMP '2026-01-02 03:04:05.123456789 UTC'", ""},
	{"array(integer)", "[" + strings.Repeat("7,", 599) + "7]", "repeat(7, 600)", ""},
	{"array(varchar(1))", `["ab"]`, "", codeBadCast},
	{"map(varchar, array(date))", `{"a":[],"b":null}`, "MAP(ARRAY['a','b'], ARRAY[CAST(ARRAY[] AS array(date)),NULL])", ""},
	{`row(a integer, "select" timestamp(3) with time zone)`, `{"select":0,"A":1}`, "ROW(1, TIMESTAMP '1970-01-01 00:00:00 UTC')", ""},
	{"row(a integer)", `{"z":1}`, "", codeWrongType},
}

func FuzzLiteral(f *testing.F) {
	for _, tt := range valueCases {
		f.Add(tt.typ, tt.given)
	}
	quoted, plain := regexp.MustCompile(`'[^']*'`), regexp.MustCompile(`^[\w ,()\[\]]*$`)
	f.Fuzz(func(t *testing.T, typ, document string) {
		v, err := connect.ParseJSON([]byte(document))
		if parsed := parseType(typ); parsed != nil && err == nil {
			if sql, why := parsed.literal(v); why == nil && !plain.MatchString(quoted.ReplaceAllString(sql, "")) {
				t.Errorf("%s as %s leaves its quotes: %s", document, typ, sql)
			}
		}
	})
}
