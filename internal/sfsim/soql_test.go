package sfsim

import (
	"strings"
	"testing"
)

type queryPage struct {
	Done           bool
	NextRecordsURL string
	Records        []struct{ Name string }
}

func (p queryPage) names() (names string) {
	for _, record := range p.Records {
		names += record.Name
	}
	return names
}

func TestSOQL(t *testing.T) {
	o := start(t, Options{})
	ids := o.insert("Account",
		Row{"Name": "a", "NumberOfEmployees": "10", "Industry": "it's 5%", "SystemModstamp": "2024-01-01T00:00:02Z"},
		Row{"Name": "B", "NumberOfEmployees": "9", "Industry": "it's 50", "SystemModstamp": "2024-01-01T00:00:01Z"},
		Row{"Name": "c", "SystemModstamp": "2024-01-01T00:00:01Z"})
	for clause, want := range map[string]string{
		"":                                          "aBc",
		"where name = 'b'":                          "B",
		"WHERE NumberOfEmployees<9.5":               "B",
		"WHERE NumberOfEmployees != 9":              "ac",
		"WHERE Industry = null":                     "c",
		`WHERE Industry = 'it\'s 50'`:               "B",
		`WHERE Industry LIKE 'IT_s%\%'`:             "a",
		"WHERE Name NOT IN ('A', 'x')":              "Bc",
		"WHERE NOT (Name = 'a' OR Name = 'c')":      "B",
		"WHERE IsDeleted = false LIMIT 1 OFFSET 1":  "B",
		"WHERE Id IN ('" + ids[2][:15] + "')":       "c",
		"ORDER BY Name DESC":                        "cBa",
		"ORDER BY NumberOfEmployees":                "cBa",
		"ORDER BY NumberOfEmployees ASC NULLS LAST": "Bac",
		"ORDER BY SystemModstamp, Id DESC LIMIT 2":  "cB",

		"WHERE SystemModstamp >= 2024-01-01T01:00:01+01:00":                                                                "aBc",
		"WHERE SystemModstamp >= 2024-01-01T00:00:01.500Z":                                                                 "a",
		"WHERE SystemModstamp > 2024-01-01T00:00:01Z OR (SystemModstamp = 2024-01-01T00:00:01Z AND Id > '" + ids[1] + "')": "ac",
	} {
		equal(t, clause, parse[queryPage](t, o.soql("SELECT Name FROM Account "+clause)).names(), want)
	}
	const where = "SELECT Id FROM Account WHERE "
	for query, want := range map[string]string{
		"":                               "MALFORMED_QUERY",
		"SELECT Id, id FROM Account":     "MALFORMED_QUERY",
		"SELECT Id FROM Nothing":         "INVALID_TYPE",
		"SELECT Id FROM Order_Placed__e": "INVALID_TYPE",
		"SELECT Nope FROM Account":       "INVALID_FIELD",
		where + "Name = 'open":           "MALFORMED_QUERY",
		where + "Name = 'o'brien'":       "MALFORMED_QUERY",
		where + `Name = '\x'`:            "MALFORMED_QUERY",
		where + "Description = 'a'":      "INVALID_FIELD",
		where + "Name = 5":               "INVALID_FIELD",
		where + "Id = 'x'":               "INVALID_QUERY_FILTER_OPERATOR",
		where + strings.Repeat("(", 200): "QUERY_TOO_COMPLICATED",

		where + "CreatedDate > '2024-01-01T00:00:00Z'":    "INVALID_FIELD",
		where + "Name = 'a' AND Name = 'b' OR Name = 'c'": "MALFORMED_QUERY",
	} {
		equal(t, query, o.soql(query).code(), want)
	}
}

func TestPagesShowTheRowsAsTheyWere(t *testing.T) {
	o := start(t, Options{QueryPageSize: 2})
	ids := o.insert("Account", Row{"Name": "a"}, Row{"Name": "b"}, Row{"Name": "c"})
	first := parse[queryPage](t, o.soql("SELECT Name FROM Account"))
	check(t, o.Update("Account", Row{"Name": "changed"}, ids[2]))
	second := parse[queryPage](t, o.send("GET", first.NextRecordsURL, "", ""))
	equal(t, "pages", []string{first.names(), second.names()}, []string{"ab", "c"})
	equal(t, "done", []bool{first.Done, second.Done}, []bool{false, true})
	o.ExpireCursors()
	equal(t, "stale cursor", o.send("GET", first.NextRecordsURL, "", "").code(), "INVALID_QUERY_LOCATOR")
}

// FuzzSOQL checks that any text is either refused or runs, and that a string literal is read back as written.
func FuzzSOQL(f *testing.F) {
	sample, err := newTable(Sample(), 0)
	if err != nil {
		f.Fatal(err)
	}
	sample.count = 2
	sample.put(0, Row{"Id": makeID(sample.prefix, 0), "Name": "a", "Int__c": "1", "Date__c": "2024-01-31"})
	sample.put(1, Row{"Id": makeID(sample.prefix, 1), "Double__c": "-0.5"})
	named := func(string) *table { return sample }
	for _, seed := range []string{
		"SELECT COUNT() FROM S", `SELECT Id, Name FROM S WHERE NOT (Name LIKE 'a\_%' OR Int__c IN (1, null)) LIMIT 1 OFFSET 1`,
		"SELECT Id FROM S WHERE Date__c <= 2024-01-31 AND Double__c <> -1e3 AND CreatedDate > 2024-01-31T00:00:00Z ORDER BY Int__c DESC NULLS LAST, Id",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if q, err := parseSOQL(text, named); err == nil {
			if got := len(q.execute(sample.snapshot(), true).serials); got > sample.count {
				t.Errorf("%q matched %d of %d rows", text, got, sample.count)
			}
		}
		query := "SELECT Id FROM S WHERE Name = '" + strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`).Replace(text) + "'"
		q, err := parseSOQL(query, named)
		if len(query) <= maxSOQLBytes && (err != nil || !q.where(Row{"Name": text}) || q.where(Row{"Name": text + "x"})) {
			t.Errorf("%q does not match exactly its literal (error: %v)", query, err)
		}
	})
}
