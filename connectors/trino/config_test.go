package trino

import (
	"strings"
	"testing"
)

func TestValidate(t *testing.T) {
	for _, tt := range []struct{ key, value, blamed string }{
		{"connection.url", "jdbc:trino://u:" + canary + "@localhost", "connection.url"},
		{"connection.url", "http://localhost/memory", "table.name.format"},
		{"connection.password", canary, "connection.url"},
		{"connection.token", canary, "connection.url"},
		{"table.name.format", "a.b.c.d", "table.name.format"},
		{"table.name.format", "${partition}", "table.name.format"},
		{"insert.mode", "upsert", "pk.fields"},
	} {
		props := map[string]string{"connection.url": "http://localhost/memory/default"}
		props[tt.key] = tt.value
		problems := Sink().Validate(props)
		if len(problems) != 1 || problems[0].Key != tt.blamed || strings.Contains(problems[0].Message, canary) {
			t.Errorf("problems of %s=%s: %v, want one for %s", tt.key, tt.value, problems, tt.blamed)
		}
	}
}
