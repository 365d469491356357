package task

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/connectd-io/connectd/internal/kafka"
	"github.com/connectd-io/connectd/internal/retry"
)

// These make a task's topics before the broker can with its own defaults. A
// new topic is rare, so they keep no connection.

// keepLetters are the settings under which Kafka neither compacts nor expires a topic.
var keepLetters = map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}

// ensureOutput creates a source's topic if the connector has rules for that.
func (t *Task) ensureOutput(ctx context.Context, name string) error {
	if t.plan.TopicCreation == nil {
		return nil
	}
	admin := kafka.NewAdmin(t.plan.AdminClient.Named(t.clientID("admin")))
	defer admin.Close()
	return admin.EnsureTopic(ctx, t.plan.TopicCreation.Topic(name))
}

func (t *Task) ensureDLQ(ctx context.Context, name string) error {
	c := t.plan.Errors
	topic := kafka.Topic{Name: name, Partitions: c.Partitions, ReplicationFactor: c.ReplicationFactor, Settings: c.TopicSettings}
	return t.ensureLetterTopic(ctx, t.plan.AdminFor(t.plan.ProducerClient), topic)
}

// ensureLetterTopic leaves a topic that keeps its letters, unless its own settings or the connector's say otherwise.
func (t *Task) ensureLetterTopic(ctx context.Context, client kafka.Settings, topic kafka.Topic) error {
	unasked := maps.Clone(keepLetters)
	maps.DeleteFunc(unasked, func(name, _ string) bool { return topic.Settings[name] != "" })
	settings := map[string]string{}
	maps.Copy(settings, topic.Settings)
	maps.Copy(settings, unasked)
	topic.Settings = settings
	admin := kafka.NewAdmin(client.Named(t.clientID("dlq-admin")))
	defer admin.Close()
	if err := admin.EnsureTopic(ctx, topic); err != nil || len(unasked) == 0 {
		return err
	}

	replaced, err := admin.OverrideDefaults(ctx, topic.Name, unasked)
	defaults := strings.Join(replaced, ", ")
	switch {
	case retry.IsTransient(err):
		return err
	case err != nil && defaults == "":
		// Kafka Connect runs without this right, so its ACLs may lack it.
		t.log.Warn("Cannot verify that the topic keeps its dead letters; grant DescribeConfigs on it", "topic", topic.Name)
	case err != nil:
		warning := fmt.Sprintf("topic %q will lose letters by the brokers' %s; set that on the topic, or grant AlterConfigs on it", topic.Name, defaults)
		t.log.Warn("Cannot make the topic keep its dead letters: "+warning, "error", err)
		monitor{t}.Note("dlq", warning)
	case defaults != "":
		t.log.Info("The topic now keeps its dead letters, in place of the brokers' defaults", "topic", topic.Name, "defaults", defaults)
	}
	return nil
}
