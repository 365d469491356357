package plan

import (
	"context"
	"slices"
	"strings"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/internal/kafka"
)

// A Report is all that can be said of a connector's config.
type Report struct {
	Plugin    connect.Plugin    // zero when connector.class names none
	Keys      []connect.Key     // the runtime's, the plugin's, and those of its converters and transforms
	Problems  []connect.Problem // errors and warnings, by key
	Guarantee string            // what the connector promises, in words
}

// Errors returns the problems that keep the config from running.
func (r Report) Errors() []connect.Problem {
	return slices.DeleteFunc(slices.Clone(r.Problems), func(p connect.Problem) bool { return p.Warning })
}

// Validate reports on a config without calling a server.
func (c *Catalog) Validate(props map[string]string) Report {
	report, _ := c.report(props)
	return report
}

// Check is Validate, and then what the live system has against a valid config.
func (c *Catalog) Check(ctx context.Context, props map[string]string) Report {
	report, p := c.report(props)
	if len(report.Errors()) == 0 {
		ctx, cancel := context.WithTimeout(ctx, p.CallTimeout)
		defer cancel()
		report.Problems = append(report.Problems, p.Connector.Plugin.Check(ctx, p.Connector.Props)...)
		if !p.ErrorSink.IsZero() {
			for _, problem := range p.ErrorSink.Plugin.Check(ctx, p.ErrorSink.Props) {
				problem.Key = errorSinkPrefix + problem.Key
				report.Problems = append(report.Problems, problem)
			}
		}
	}
	return report
}

func (c *Catalog) report(props map[string]string) (Report, *Plan) {
	b := builder{catalog: c}
	p := b.plan(props)
	for _, unknown := range UnknownKeys(props, b.keys) {
		// Under a plugin that is not found, only a slip for a key that we know shows.
		if !unknown.Warning || !hasPrefix(unknown.Key, b.opaque) {
			b.problems = append(b.problems, unknown)
		}
	}
	slices.SortStableFunc(b.problems, func(x, y connect.Problem) int { return strings.Compare(x.Key, y.Key) })
	return Report{Plugin: p.Connector.Plugin, Keys: append(kafka.SecretKeys(props), b.keys...), Problems: slices.Compact(b.problems), Guarantee: p.promise()}, p
}

func (p *Plan) promise() string {
	plugin := p.Connector.Plugin
	var promise string
	switch {
	case p.Connector.IsZero():
		return ""
	case !p.ExactlyOnce():
		promise = "at least once: a crash may repeat records and dead letters, and loses none"
	case plugin.Role() == "source" || plugin.ExactlyOnce(p.Connector.Props):
		promise = "exactly once: each record is in the destination or is one dead letter"
	default:
		promise = "exactly-once dead letters and at-least-once writes: this sink cannot store offsets with its data"
	}
	if p.ExactlyOnce() && !p.ErrorSink.IsZero() {
		promise += "; the error sink gets each letter at least once"
	}
	if plugin.CannotStop {
		promise += "; when a refused record stops the task, later ones of its batch may be written already"
	}
	return promise
}
