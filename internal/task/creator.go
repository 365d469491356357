package task

import (
	"context"

	"github.com/connectd-io/connectd/internal/kafka"
	"github.com/connectd-io/connectd/internal/plan"
)

// A creator makes a source's topics before the broker can with its own defaults.
type creator struct {
	rules  *plan.TopicCreation
	client kafka.Settings
	exists map[string]bool
}

// newCreator returns nil for a connector that creates no topics.
func newCreator(p *plan.Plan, clientID string) *creator {
	if p.TopicCreation == nil {
		return nil
	}
	return &creator{p.TopicCreation, p.AdminClient.Named(clientID), map[string]bool{}}
}

func (c *creator) ensureTopics(ctx context.Context, outgoing []kafka.Outgoing) error {
	if c == nil {
		return nil
	}
	var admin *kafka.Admin // a new topic is rare, so no connection is kept
	for i := range outgoing {
		topic := outgoing[i].Record.Topic
		if c.exists[topic] {
			continue
		}
		if admin == nil {
			admin = kafka.NewAdmin(c.client)
			defer admin.Close()
		}
		if err := admin.EnsureTopic(ctx, c.rules.Topic(topic)); err != nil {
			return atProduce.mark(err)
		}
		c.exists[topic] = true
	}
	return nil
}
