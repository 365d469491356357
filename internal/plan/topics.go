package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/internal/javaregexp"
	"github.com/connectd-io/connectd/internal/kafka"
)

const (
	creationPrefix = "topic.creation."
	defaultGroup   = "default"
)

// creationConfig is a source's keys for the topics that it creates.
type creationConfig struct {
	Groups []string `key:"topic.creation.groups" doc:"Names for groups of topics that differ from the default. Each has topic.creation.NAME.include and .exclude, lists of regular expressions, and the keys of the default group under that prefix. The first that matches a topic applies."`

	Partitions        int               `key:"topic.creation.default.partitions" min:"-1" max:"100000" doc:"The partitions of a topic that the source creates; -1 for the broker's default. Any topic.creation key turns creation on, and makes this one required."`
	ReplicationFactor int               `key:"topic.creation.default.replication.factor" min:"-1" max:"32767" doc:"Its replicas, likewise."`
	Settings          map[string]string `key:"topic.creation.default.<setting>" doc:"A topic setting for a topic that matches no group."`
}

// groupConfig is the keys under topic.creation.NAME.
type groupConfig struct {
	Include           []string `key:"include"`
	Exclude           []string `key:"exclude"`
	Partitions        *int     `key:"partitions" min:"-1" max:"100000"`
	ReplicationFactor *int     `key:"replication.factor" min:"-1" max:"32767"`

	Settings map[string]string `key:"<setting>"`
}

type topicGroup struct {
	include, exclude []javaregexp.Pattern
	topic            kafka.Topic
}

// TopicCreation says how a source's missing topics are created.
type TopicCreation struct {
	groups   []topicGroup
	fallback kafka.Topic
}

// Topic returns what to create under a name.
func (c *TopicCreation) Topic(name string) kafka.Topic {
	matches := func(p javaregexp.Pattern) bool { return p.Matches(name) }
	topic := c.fallback
	if i := slices.IndexFunc(c.groups, func(g topicGroup) bool {
		return slices.ContainsFunc(g.include, matches) && !slices.ContainsFunc(g.exclude, matches)
	}); i >= 0 {
		topic = c.groups[i].topic
	}
	topic.Name = name
	return topic
}

// topicCreation returns nil when the source is to create no topic.
func (b *builder) topicCreation(props map[string]string) *TopicCreation {
	if len(within(props, creationPrefix)) == 0 {
		return nil
	}
	known := len(b.problems)
	c := parse[creationConfig](b, props)
	for key, count := range map[string]int{"partitions": c.Partitions, "replication.factor": c.ReplicationFactor} {
		key = creationPrefix + defaultGroup + "." + key
		if count == 0 && !slices.ContainsFunc(b.problems[known:], func(p connect.Problem) bool { return p.Key == key }) {
			b.refuse(key, "is required with any topic.creation key; set at least 1, or -1 for the broker's default")
		}
	}
	// The default group takes what is left, whatever its patterns say.
	maps.DeleteFunc(c.Settings, func(name, _ string) bool { return name == "include" || name == "exclude" })
	creation := &TopicCreation{fallback: kafka.Topic{Partitions: c.Partitions, ReplicationFactor: c.ReplicationFactor, Settings: c.Settings}}
	for _, name := range c.Groups {
		if name != defaultGroup {
			creation.groups = append(creation.groups, b.topicGroup(creationPrefix+name+".", props, creation.fallback))
		}
	}
	if !b.catalog.worker.TopicCreation {
		b.problems = append(b.problems, connect.Problem{
			Key: creationPrefix + defaultGroup + ".partitions", Warning: true, Message: "has no effect, since the worker has topic.creation.enable=false",
		})
		return nil
	}
	return creation
}

// topicGroup takes its counts from the default group, and none of its settings, as Kafka Connect does.
func (b *builder) topicGroup(prefix string, props map[string]string, fallback kafka.Topic) topicGroup {
	c, problems := connect.ParseConfig[groupConfig](within(props, prefix))
	b.nest(prefix, connect.KeysOf[groupConfig](), problems)
	count := func(key string, given *int, otherwise int) int {
		if given != nil && *given == 0 {
			b.refuse(prefix+key, "must be at least 1, or -1 for the broker's default")
		}
		return *cmp.Or(given, &otherwise)
	}
	patterns := func(key string, texts []string) []javaregexp.Pattern {
		compiled := make([]javaregexp.Pattern, len(texts))
		for i, text := range texts {
			compiled[i] = b.pattern(prefix+key, text)
		}
		return compiled
	}
	if len(c.Include) == 0 {
		b.problems = append(b.problems, connect.Problem{Key: prefix + "include", Warning: true, Message: "is not set, so its group matches no topic"})
	}
	return topicGroup{patterns("include", c.Include), patterns("exclude", c.Exclude), kafka.Topic{
		Partitions:        count("partitions", c.Partitions, fallback.Partitions),
		ReplicationFactor: count("replication.factor", c.ReplicationFactor, fallback.ReplicationFactor),
		Settings:          c.Settings,
	}}
}
