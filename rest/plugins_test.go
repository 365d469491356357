package rest_test

import (
	"strings"
	"testing"
)

func TestPluginsAndTheirKeys(t *testing.T) {
	w := start(t, nil)
	equal(t, "connectors", w.Want("GET /connector-plugins/", "", 200),
		`[{"class":"MemorySink","type":"sink","version":"v-test"},{"class":"CountSource","type":"source","version":"v-test"}]`)
	w.Want("GET /connector-plugins?connectorsOnly=false", "", 200,
		`"JsonConverter","type":"converter"`, `"SimpleHeaderConverter","type":"header_converter"`, `"RegexRouter","type":"transformation"`)

	for _, name := range []string{"MemorySink", "MemorySinkConnector", "org.example.MemorySinkConnector"} {
		keys := w.Want("GET /connector-plugins/"+name+"/config", "", 200,
			`{"name":"topics","type":"LIST"`, `{"name":"password","type":"PASSWORD"`, `{"name":"tasks.max","type":"INT","required":false,"default_value":"1"`)
		equal(t, "offers a pattern as a key", strings.Contains(keys, `<setting>","type"`), false)
	}
	w.Want("GET /connector-plugins/RegexRouter/config", "", 200, `{"name":"regex","type":"STRING","required":true,"default_value":null`)
}

func TestValidate(t *testing.T) {
	w := start(t, nil)
	const route = "PUT /connector-plugins/MemorySinkConnector/config/validate"
	body := w.Want(route, sink("t", `,"name":"a","password":"canary","consumer.override.client.id":"me","unknown":"canary"`), 200,
		`{"name":"MemorySink","error_count":0,"groups":["Common","MemorySink"]`,
		`{"name":"password","value":"[hidden]"`,
		`{"name":"mode","value":"keep","recommended_values":["keep","panic","vary","echo","refuse"],"errors":[],"visible":true}`,
		`{"name":"consumer.override.client.id","value":"me"`)
	equal(t, "shows a secret", strings.Contains(body, "canary"), false)

	w.Want(route, sink("t", `,"tasks.max":"many","pasword":"x","transforms":"r","transforms.r.type":"RegexRouter","transforms.r.replacement":"x"`), 200,
		`"error_count":4`,
		`{"name":"name","value":null,"recommended_values":[],"errors":["is required`,
		`"value":"many","recommended_values":[],"errors":["must be a whole number"]`,
		`{"definition":null,"value":{"name":"pasword","value":null`,
		`{"name":"transforms.r.regex","value":null,"recommended_values":[],"errors":["is required`)

	w.Want(route, `{"topics":"t"}`, 400, "connector.class")
	w.Want(route, `{"connector.class":"Nothing"}`, 400, "names no plugin")
	w.Want(route, `{"connector.class":"CountSource"}`, 400, "does not match")
}

func TestCheckTriesTheLiveSystemAndStoresNothing(t *testing.T) {
	w := start(t, nil)
	w.Want("POST /check", sink("t", `,"name":"a"`), 200, `{"plugin":"MemorySink","guarantee":"at least once`, `"problems":[]`)
	w.Want("POST /check", sink("t", `,"name":"a","password":"wrong","flush.size":1`), 200,
		`{"key":"password","message":"was refused","warning":false}`, `no effect","warning":true}`)
	w.Want("POST /check", `{"connector.class":"Nothing"}`, 200, `"plugin":""`, "names no plugin")
	equal(t, "connectors", w.Want("GET /connectors", "", 200), "[]")
}
