package plan

import (
	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/internal/kafka"
)

// overridden returns the settings of a connector's "consumer", "producer" or "admin" client.
func (b *builder) overridden(client string, overrides map[string]string) kafka.Settings {
	return b.client(client+".override.", overrides, layered(b.catalog.connection(), within(b.catalog.props, client+".")))
}

// client lays own over inherited, and reports the problems of own alone: the
// others were reported where they were set.
func (b *builder) client(prefix string, own, inherited map[string]string) kafka.Settings {
	settings, problems := kafka.ParseSettings(layered(inherited, own))
	for _, unknown := range UnknownKeys(own, connect.KeysOf[kafka.Settings]()) {
		unknown.Warning = true // Java's clients have many more keys, some a letter apart
		problems = append(problems, unknown)
	}
	for _, problem := range problems {
		if _, set := own[problem.Key]; set {
			b.nest(prefix, nil, []connect.Problem{problem})
		}
	}
	return settings
}
