package sfsim

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestCaseSuffixOfPublishedIDs(t *testing.T) {
	for _, id := range []string{"0015f00002JUZPDAA5", "0015f00002JUZPcAAP", "001Vr00000m4eGCIAY", OrgID, UserID} {
		equal(t, "id", withCaseSuffix(id[:15]), id)
	}
}

func TestValuesComeBackInSalesforceFormats(t *testing.T) {
	o := start(t, Options{})
	created := parse[struct{ ID string }](t, o.do("POST", "/sobjects/sample__c/", `{"text__c":"ééééééééé","Boolean__c":true,"Int__c":"7",
		"Long__c":9007199254740993,"Double__c":6.4e2,"Currency__c":1234567890123456.78,"Date__c":"2024-01-31",
		"DateTime__c":"2024-01-31T10:30:00.900+01:00","Time__c":"23:00:00.000Z","Location__Latitude__s":1.5}`))
	got := parse[map[string]json.RawMessage](t, o.do("GET", "/sobjects/Sample__c/"+created.ID[:15], ""))
	for name, want := range map[string]string{
		"Text__c": `"ééééééééé"`, "Boolean__c": "true", "Int__c": "7", "Long__c": "9007199254740993", "Double__c": "640.0",
		"Currency__c": "1234567890123456.78", "Date__c": `"2024-01-31"`, "DateTime__c": `"2024-01-31T09:30:00.000+0000"`,
		"Time__c": `"23:00:00.000Z"`, "Location__c": `{"latitude":1.5,"longitude":null}`, "Address__c": "null", "IsDeleted": "false",
	} {
		equal(t, name, string(got[name]), want)
	}
}

func TestRefusals(t *testing.T) {
	o := start(t, Options{})
	ids := o.insert("Sample__c", Row{"Ext__c": "a", "Number__c": "5"}, Row{"Number__c": "5.0"}, Row{})
	check(t, o.Delete("Sample__c", ids[2]))
	before := o.Rows("Sample__c")
	const sample = "/sobjects/Sample__c/"
	for _, tt := range []struct {
		method, path, body string
		status             int
		code               string
	}{
		{"POST", "/sobjects/Account", `{"Name":""}`, 400, "REQUIRED_FIELD_MISSING"},
		{"POST", "/sobjects/Nothing", `{}`, 404, "NOT_FOUND"},
		{"POST", sample, `{"Text__c":"elevenchars"}`, 400, "STRING_TOO_LONG"},
		{"POST", sample, `{"Ext__c":"A"}`, 400, "DUPLICATE_VALUE"},
		{"POST", sample, `{"Nope":1}`, 400, "INVALID_FIELD"},
		{"POST", sample, `{"Int__c":2147483648}`, 400, "JSON_PARSER_ERROR"},
		{"POST", sample, `{"Date__c":1706659200000}`, 400, "JSON_PARSER_ERROR"},
		{"POST", sample, `{"Name":["a"]}`, 400, "JSON_PARSER_ERROR"},
		{"POST", sample, `{`, 400, "JSON_PARSER_ERROR"},
		{"POST", sample, `{"Percent__c":1000}`, 400, "NUMBER_OUTSIDE_VALID_RANGE"},
		{"POST", sample, `{"Email__c":"x"}`, 400, "INVALID_EMAIL_ADDRESS"},
		{"POST", sample, `{"MultiPicklist__c":"Red;Pink"}`, 400, "INVALID_OR_NULL_FOR_RESTRICTED_PICKLIST"},
		{"POST", sample, `{"Formula__c":"x"}`, 400, "INVALID_FIELD_FOR_INSERT_UPDATE"},
		{"POST", sample, `{"Id":"` + ids[0] + `"}`, 400, "INVALID_FIELD_FOR_INSERT_UPDATE"},
		{"POST", sample, `{"Account__c":"x"}`, 400, "MALFORMED_ID"},
		{"POST", sample, `{"Account__c":"0015f00002JUZPD"}`, 400, "INVALID_CROSS_REFERENCE_KEY"},
		{"POST", sample, `{"Account__r":{"Ext__c":"none"}}`, 400, "INVALID_FIELD"},
		{"PATCH", sample + ids[0], `{"CreateOnly__c":"x"}`, 400, "INVALID_FIELD_FOR_INSERT_UPDATE"},
		{"PATCH", sample + ids[2], `{}`, 404, "ENTITY_IS_DELETED"},
		{"PATCH", sample + "Name/x", `{}`, 404, "NOT_FOUND"},
		{"PATCH", sample + "Number__c/5", `{}`, 300, fmt.Sprintf("[%q,%q]\n", api+sample+ids[0], api+sample+ids[1])},
		{"GET", sample + ids[2], "", 404, "NOT_FOUND"},
		{"DELETE", sample + "nonsense", "", 404, "NOT_FOUND"},
		{"GET", "/query?q=" + strings.Repeat("x", maxURIBytes), "", 414, ""},
		{"POST", "/composite/sobjects", collection(false, "Sample__c", make([]string, 201)...), 400, "EXCEEDED_ID_LIMIT"},
		{"POST", "/composite/sobjects", collection(false, "Sample__c", `"Name":"good"`, `"Int__c":"x"`), 400, "JSON_PARSER_ERROR"},
	} {
		got := o.do(tt.method, tt.path, tt.body)
		if got.status != tt.status || got.code() != tt.code {
			t.Errorf("%s %.60s %.60s = %d %s, want %d %s", tt.method, tt.path, tt.body, got.status, got.body, tt.status, tt.code)
		}
	}
	equal(t, "rows", o.Rows("Sample__c"), before)
}

func collection(allOrNone bool, object string, members ...string) string {
	records := make([]string, len(members))
	for i, m := range members {
		records[i] = strings.TrimSuffix(`{"attributes":{"type":"`+object+`"},`+m, ",") + "}"
	}
	return fmt.Sprintf(`{"allOrNone":%t,"records":[%s]}`, allOrNone, strings.Join(records, ","))
}

// verdicts gives each record's status code, or else "created" or "ok".
func verdicts(t *testing.T, a answer) (got []string) {
	t.Helper()
	for _, result := range parse[[]struct {
		Created bool
		Errors  []struct{ StatusCode string }
	}](t, a) {
		switch {
		case len(result.Errors) > 0:
			got = append(got, result.Errors[0].StatusCode)
		case result.Created:
			got = append(got, "created")
		default:
			got = append(got, "ok")
		}
	}
	return got
}

func TestCollectionUpsertJudgesEachRecord(t *testing.T) {
	o := start(t, Options{})
	o.insert("Account", Row{"Name": "old", "Ext__c": "a", "Phone": "1", "Industry": "kept"})
	o.Lock("Account", "Ext__c", "locked", 1)
	body := collection(false, "Account", `"Ext__c":"a","Phone":null`, `"Ext__c":"b","Name":"b","Parent":{"Ext__c":"A"}`,
		`"Ext__c":"twice","Name":"c"`, `"Ext__c":"TWICE","Name":"d"`, `"Name":"e"`, `"Ext__c":"locked","Name":"f"`)
	for _, want := range [][]string{
		{"ok", "created", "DUPLICATE_VALUE", "DUPLICATE_VALUE", "MISSING_ARGUMENT", "UNABLE_TO_LOCK_ROW"},
		{"ok", "ok", "DUPLICATE_VALUE", "DUPLICATE_VALUE", "MISSING_ARGUMENT", "created"},
	} {
		equal(t, "results", verdicts(t, o.do("PATCH", "/composite/sobjects/Account/Ext__c", body)), want)
	}
	rows := o.Rows("Account")
	equal(t, "cleared, untouched, parent", []string{rows[0]["Phone"], rows[0]["Industry"], rows[1]["ParentId"]}, []string{"", "kept", rows[0]["Id"]})
	equal(t, "API calls", o.Stats().APICalls, 2)
	read := parse[[]*struct{ Name string }](t, o.do("POST", "/composite/sobjects/Account", `{"ids":["x","`+rows[1]["Id"]+`"],"fields":["Name"]}`))
	equal(t, "read", read, []*struct{ Name string }{nil, {"b"}})
}

func TestAllOrNoneLeavesNoTrace(t *testing.T) {
	o := start(t, Options{})
	got := verdicts(t, o.do("POST", "/composite/sobjects", collection(true, "Account", `"Name":"a","Ext__c":"a"`, "")))
	equal(t, "results", got, []string{rolledBack, "REQUIRED_FIELD_MISSING"})
	ids := o.insert("Account", Row{"Name": "b", "Ext__c": "a"})
	equal(t, "rows", column(o.Rows("Account"), "Id"), ids)
	equal(t, "first event", o.changes(accountTopic, 1)[0].Header.IDs, ids)
}

func TestBigObjectOverwritesByIndex(t *testing.T) {
	o := start(t, Options{})
	const key = `"Device__c":"d","At__c":"2024-01-31T09:30:00Z",`
	o.do("POST", "/composite/sobjects", collection(false, "Reading__b", key+`"Value__c":1`, key+`"Value__c":2`))
	rows := o.Rows("Reading__b")
	equal(t, "values", column(rows, "Value__c"), []string{"2"})
	equal(t, "delete", verdicts(t, o.do("DELETE", "/composite/sobjects?ids="+rows[0]["Id"], "")), []string{"INVALID_TYPE_FOR_OPERATION"})
}

func TestPublishingByRESTSucceedsWithAnError(t *testing.T) {
	o := start(t, Options{})
	got := o.do("POST", "/composite/sobjects", collection(false, "Order_Placed__e", `"Order_Number__c":"1"`))
	equal(t, "results", verdicts(t, got), []string{"OPERATION_ENQUEUED"})
	equal(t, "success", parse[[]struct{ Success bool }](t, got)[0].Success, true)
}

func TestGetDeletedOutlivesTheRecycleBin(t *testing.T) {
	var c clock
	o := start(t, Options{Now: c.now, SessionLifetime: 1000 * time.Hour})
	ids := o.insert("Account", Row{"Name": "early"}, Row{"Name": "purged"}, Row{"Name": "restored"})
	check(t, o.Delete("Account", ids[0]))
	c.advance(10 * time.Minute)
	check(t, o.Delete("Account", ids[1:]...))
	check(t, o.Undelete("Account", ids[2]))
	o.Purge("Account")
	deleted := func() []Row {
		return parse[struct{ DeletedRecords []Row }](t, o.do("GET", "/sobjects/Account/deleted/?start=2024-01-31T09:35:00Z&end=2024-01-31T09:45:00Z", "")).DeletedRecords
	}
	equal(t, "deleted", deleted(), []Row{{"id": ids[1], "deletedDate": "2024-01-31T09:40:00.000+0000"}})
	equal(t, "queryAll", parse[struct{ TotalSize int }](t, o.do("GET", "/queryAll?q=SELECT+Id+FROM+Account", "")).TotalSize, 1)
	c.advance(16 * 24 * time.Hour)
	equal(t, "deleted 16 days ago", deleted(), []Row{})
}

func TestListenRefusesABadObject(t *testing.T) {
	for want, f := range map[string]Field{"not an API name": {Name: "a b"}, "unknown type": {Name: "A", Type: "x"}, "declared twice": {Name: "id"}} {
		if _, err := Listen("127.0.0.1:0", Options{Objects: []Object{{Name: "X__c", Fields: []Field{f}}}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Listen with %+v: error = %v, want %q", f, err, want)
		}
	}
}
