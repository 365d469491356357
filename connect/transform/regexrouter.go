package transform

import (
	"context"

	"github.com/connectd-io/connectd/connect"
)

type regexRouterConfig struct {
	Regex       javaRegexp `key:"regex" required:"true" doc:"A regular expression that must match the whole topic name."`
	Replacement string     `key:"replacement" required:"true" doc:"The new name, where $1 or ${name} stands for a group."`
}

func (c regexRouterConfig) Validate() []connect.Problem {
	if c.Regex.anywhere == nil {
		return nil
	}
	_, err := c.Regex.template(c.Replacement)
	return problem("replacement", err)
}

type regexRouter struct {
	regex    javaRegexp
	template string
	from, to string // the last topic, as records come in runs
}

func openRegexRouter(c regexRouterConfig) (connect.Transform, error) {
	template, err := c.Regex.template(c.Replacement)
	return &regexRouter{regex: c.Regex, template: template}, err
}

func (t *regexRouter) Apply(_ context.Context, r *connect.Record) (bool, error) {
	if r.Topic != t.from {
		t.from, t.to = r.Topic, r.Topic
		if t.regex.whole.MatchString(r.Topic) {
			t.to = t.regex.replaceFirst(r.Topic, t.template)
		}
	}
	r.Topic = t.to
	return true, nil
}
