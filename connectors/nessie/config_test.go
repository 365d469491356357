package nessie

import (
	"strings"
	"testing"

	"github.com/connectd-io/connectd/connect"
)

// propsOf takes settings as key=value. A later one wins.
func propsOf(settings ...string) map[string]string {
	props := map[string]string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		props[key] = value
	}
	return props
}

// offline is a valid config that names no server but closed ports of the loopback.
func offline(settings ...string) map[string]string {
	return propsOf(append([]string{
		"connection.url=http://127.0.0.1:1/iceberg", "namespace=shop",
		"s3.endpoint=http://127.0.0.1:1", "s3.access.key.id=id", "s3.secret.access.key=key",
	}, settings...)...)
}

func TestConfigProblems(t *testing.T) {
	for settings, want := range map[string]string{
		"branch=team/a namespace=a.b":            "",
		"connection.url=localhost:19120":         "connection.url",
		"connection.url=http://me:pw@localhost":  "connection.url",
		"s3.endpoint=localhost":                  "s3.endpoint",
		"branch=main@abc":                        "branch",
		"namespace=a..b":                         "namespace",
		"table.name.format=t@other":              "table.name.format",
		"table.name.format=${partition}":         "table.name.format",
		"connection.password=pw":                 "connection.user",
		"bearer.token=t connection.user=me":      "bearer.token",
		"oauth.client.id=c":                      "oauth.token.url oauth.client.secret",
		"s3.access.key.id= s3.secret.access.key": "s3.access.key.id s3.secret.access.key",
		"s3.credentials=aws":                     "s3.credentials",
	} {
		c, _ := connect.ParseConfig[config](offline(strings.Fields(settings)...))
		var keys []string
		for _, problem := range c.problems() {
			keys = append(keys, problem.Key)
		}
		if got := strings.Join(keys, " "); got != want {
			t.Errorf("keys refused with %s = %q, want %q", settings, got, want)
		}
	}
}

func TestLingerSetsFetches(t *testing.T) {
	for setting, want := range map[string]string{"linger.ms=": "5000", "linger.ms=1": "10", "linger.ms=0": ""} {
		c, _ := connect.ParseConfig[config](offline(setting))
		if got := c.RuntimeDefaults()["consumer.override.fetch.max.wait.ms"]; got != want {
			t.Errorf("fetch.max.wait.ms with %s = %q, want %q", setting, got, want)
		}
	}
}
