package rest_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/connectd-io/connectd/internal/plan"
)

var (
	fuzzRequests = flag.Int("requests", 800, "how many generated requests to send")
	fuzzSeed     = flag.Uint64("seed", 1, "the seed of the generated requests")
)

func TestGeneratedRequestsGetDocumentedAnswersAndHarmNothing(t *testing.T) {
	w := start(t, nil)
	d, operations := readDocument(t)
	topic := w.Topic()
	g := generator{document: d, Rand: rand.New(rand.NewPCG(*fuzzSeed, 0)), topic: topic}
	routes, answered := slices.Sorted(maps.Keys(operations)), map[string]bool{}
	for i := range *fuzzRequests {
		if i%100 == 0 { // most requests are to find something
			w.Do("PUT /connectors/sink/config", g.config("MemorySink"))
			w.Do("PUT /connectors/source/config", g.config("CountSource"))
		}
		route := pick(g, routes)
		request, body := g.request(route, operations[route])
		answer := w.Do(request, body)
		answered[route] = answered[route] || answer.Code < 300
		if answer.Code >= 500 && !strings.HasPrefix(route, "GET /health") || strings.Contains(answer.Body, "canary") || t.Failed() {
			t.Fatalf("request %d, %.300s %.1000s = %d %.1000s", i, request, body, answer.Code, answer.Body)
		}
	}
	maps.DeleteFunc(answered, func(_ string, succeeded bool) bool { return succeeded })
	if len(answered) > len(routes)/4 {
		t.Errorf("too many routes never succeeded: %v", slices.Sorted(maps.Keys(answered)))
	}
	if log := w.Log.String(); strings.Contains(log, "panic") || strings.Contains(log, "canary") {
		t.Error("the log has a panic or a secret")
	}
	w.Want("PUT /connectors/after/config", `{"connector.class":"CountSource","topic":"`+w.Topic()+`","last":7}`, 201)
	w.Await("/connectors/after/offsets", `{"n":7}`)
}

// A generator makes requests from the document: most fit it, and the rest nearly do.
type generator struct {
	document
	*rand.Rand
	topic string
}

func pick[E any](g generator, choices []E) E { return choices[g.IntN(len(choices))] }

var (
	oddTexts = []string{
		"", " ", "0", "1", "-1", "2147483648", "99999999999999999999", "1e400", "true", "null", "all", "root", "DEBUG", "7d", "0-0", "0:0",
		"2026-01-02T03:04:05Z", "a/b", "a,b", "%", "..a", "\x00", "\r\n", "\xff", "é😀", `"\`, "<b>", "${x}", "${env:X}", "(", strings.Repeat("x", 300),
	}
	oddValues = []string{"null", "true", "0", "-1", "0.5", "1e400", "9223372036854775808", `""`, "[]", "{}", "[null]", `{"":null}`, `{"a":1,"a":2}`,
		strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000)}
	likely = map[string][]string{
		"name": {"sink", "source"}, "plugin": {"MemorySink", "JsonConverter", "Cast$Value"}, "logger": {"root"}, "level": {"INFO"}, "file": {"main.js"},
	}
)

func (g generator) request(route string, op *operation) (request, body string) {
	query := url.Values{}
	for _, p := range op.Parameters {
		p = cmp.Or(g.Components.Parameters[strings.TrimPrefix(p.Ref, "#/components/parameters/")], p)
		text := g.text(p.Name, *cmp.Or(p.Schema.Items, p.Schema))
		if p.In == "path" {
			route = strings.Replace(route, "{"+p.Name+"}", url.PathEscape(cmp.Or(text, "x")), 1)
		} else if g.IntN(3) == 0 {
			query.Set(p.Name, text)
		}
	}
	if op.RequestBody != nil {
		body = g.value("", op.RequestBody.Content["application/json"].Schema)
		if g.IntN(20) == 0 {
			body = body[:g.IntN(len(body))] + pick(g, oddTexts)
		}
	}
	return route + "?" + query.Encode(), body
}

func (g generator) text(name string, s schema) string {
	choices := slices.Concat(likely[name], s.Enum, map[string][]string{`"integer"`: {"0", "1"}, `"boolean"`: {"true", "false"}}[string(s.Type)])
	if len(choices) == 0 || g.IntN(5) == 0 {
		choices = oddTexts
	}
	return pick(g, choices)
}

func quoted(text string) string {
	data, _ := json.Marshal(text)
	return string(data)
}

func (g generator) value(name string, s schema) string {
	switch target := strings.TrimPrefix(s.Ref, "#/components/schemas/"); {
	case g.IntN(15) == 0:
		return pick(g, oddValues)
	case target == "ConfigInput":
		return g.config(pick(g, []string{"MemorySink", "CountSource"}), g.setting(), g.setting())
	case target != "":
		return g.value(name, g.Components.Schemas[target])
	case s.OneOf != nil:
		return g.value(name, pick(g, s.OneOf))
	case s.Items != nil:
		return "[" + strings.Join([]string{g.value(name, *s.Items), g.value(name, *s.Items)}[:g.IntN(3)], ",") + "]"
	case strings.Contains(string(s.Type), "object"):
		return g.object(s)
	case strings.Contains(string(s.Type), "string"):
		return quoted(g.text(name, s))
	}
	return g.text(name, s)
}

func (g generator) object(s schema) string {
	var members []string
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		if slices.Contains(s.Required, name) || g.IntN(3) == 0 {
			members = append(members, quoted(name)+":"+g.value(name, s.Properties[name]))
		}
	}
	if s.Properties == nil { // a partition or an offset
		return pick(g, []string{`{"counter":"main"}`, `{"n":1}`, `{"kafka_topic":"` + g.topic + `","kafka_partition":` + pick(g, oddValues[:8]) + "}", `{"kafka_offset":` + pick(g, oddValues[:8]) + "}"})
	}
	return "{" + strings.Join(members, ",") + "}"
}

// config is a valid one, until the extra members change it.
func (g generator) config(class string, extra ...string) string {
	members := []string{`"connector.class":` + quoted(class), `"errors.deadletterqueue.topic.name":` + quoted(g.topic+"-dlq"), `"topic":` + quoted(g.topic)}
	if class == "MemorySink" {
		members[2] = `"topics":` + quoted(g.topic) + `,"password":"canary"`
	}
	return "{" + strings.Join(append(members, extra[:g.IntN(len(extra)+1)]...), ",") + "}"
}

// setting names no key that could point a client at another server, or end the worker.
func (g generator) setting() string {
	key := pick(g, plan.RuntimeKeys(pick(g, []string{"sink", "source"})))
	if strings.Contains(key.Name, "<") || key.Name == "errors.uncaught.action" {
		key.Name = pick(g, oddTexts) + strconv.Itoa(g.IntN(9))
	}
	return quoted(key.Name) + ":" + g.value(key.Name, schema{Type: json.RawMessage(`"string"`), Enum: key.Choices})
}
