package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/offsetcommit"

	"github.com/connectd-io/connectd/connect"
)

// An Admin administers topics and group offsets. It is safe for concurrent
// use. Every call has a deadline, and its errors are classified.
type Admin struct {
	client    *kafkago.Client
	transport *kafkago.Transport
	settings  Settings
}

// NewAdmin returns an Admin, which connects on first use.
func NewAdmin(s Settings) *Admin { return newAdmin(s) }

func newAdmin(s Settings, topics ...string) *Admin {
	transport := s.NewTransport(topics...)
	return &Admin{
		client:    &kafkago.Client{Addr: kafkago.TCP(s.Brokers...), Timeout: s.RequestTimeout, Transport: transport},
		transport: transport,
		settings:  s,
	}
}

// Close drops the connections.
func (a *Admin) Close() { a.transport.CloseIdleConnections() }

// metadata asks through a transport of its own, since each answers from a cache.
func (a *Admin) metadata(ctx context.Context, topics ...string) (*kafkago.MetadataResponse, error) {
	a = newAdmin(a.settings, topics...)
	defer a.Close()
	return a.client.Metadata(ctx, &kafkago.MetadataRequest{Topics: append([]string{}, topics...)})
}

func failure(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return Classify(fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), err))
}

// ClusterID returns the cluster's id.
func (a *Admin) ClusterID(ctx context.Context) (string, error) {
	resp, err := a.metadata(ctx)
	if err != nil {
		return "", failure(err, "reach Kafka")
	}
	return resp.ClusterID, nil
}

// Partitions returns how many partitions a topic has.
func (a *Admin) Partitions(ctx context.Context, topic string) (int, error) {
	resp, err := a.metadata(ctx, topic)
	switch {
	case err != nil:
	case len(resp.Topics) == 0:
		err = kafkago.UnknownTopicOrPartition
	case resp.Topics[0].Error != nil:
		err = resp.Topics[0].Error
	default:
		return len(resp.Topics[0].Partitions), nil
	}
	return 0, failure(err, "describe topic %q", topic)
}

// A Topic is a topic to create. A count of -1 takes the broker's default.
type Topic struct {
	Name                          string
	Partitions, ReplicationFactor int
	Settings                      map[string]string
}

// EnsureTopic creates a topic unless it exists, which takes no right to create.
func (a *Admin) EnsureTopic(ctx context.Context, t Topic) error {
	if _, err := a.Partitions(ctx, t.Name); !errors.Is(err, kafkago.UnknownTopicOrPartition) {
		return err
	}
	config := kafkago.TopicConfig{Topic: t.Name, NumPartitions: t.Partitions, ReplicationFactor: t.ReplicationFactor}
	for _, name := range slices.Sorted(maps.Keys(t.Settings)) {
		config.ConfigEntries = append(config.ConfigEntries, kafkago.ConfigEntry{ConfigName: name, ConfigValue: t.Settings[name]})
	}
	a = newAdmin(a.settings, t.Name) // the call would wait for ever on a transport that does not ask about the topic
	defer a.Close()
	resp, err := a.client.CreateTopics(ctx, &kafkago.CreateTopicsRequest{Topics: []kafkago.TopicConfig{config}})
	if err == nil {
		err = resp.Errors[t.Name]
	}
	if err != nil && !errors.Is(err, kafkago.TopicAlreadyExists) {
		return failure(err, "create topic %q", t.Name)
	}
	return awaitTopic.Do(ctx, func() error {
		_, err := a.Partitions(ctx, t.Name)
		return err
	}, nil)
}

// TopicSettings returns the named settings of a topic.
func (a *Admin) TopicSettings(ctx context.Context, topic string, names ...string) (map[string]string, error) {
	resp, err := a.client.DescribeConfigs(ctx, &kafkago.DescribeConfigsRequest{
		Resources: []kafkago.DescribeConfigRequestResource{{ResourceType: kafkago.ResourceTypeTopic, ResourceName: topic, ConfigNames: names}},
	})
	settings := map[string]string{}
	if err == nil {
		for _, resource := range resp.Resources {
			err = errors.Join(err, resource.Error)
			for _, entry := range resource.ConfigEntries {
				settings[entry.ConfigName] = entry.ConfigValue
			}
		}
	}
	return settings, failure(err, "read the settings of topic %q", topic)
}

// An Offset is a group's place in one partition.
type Offset struct {
	Topic     string
	Partition int32
	Next      int64 // -1 when there is none
	Metadata  string

	// Uncommitted says that the group has none, and Next is where a consumer begins.
	Uncommitted bool
}

// GroupOffsets returns all that a group has committed.
func (a *Admin) GroupOffsets(ctx context.Context, group string) ([]Offset, error) {
	resp, err := a.client.OffsetFetch(ctx, &kafkago.OffsetFetchRequest{GroupID: group})
	var offsets []Offset
	if err == nil {
		err = resp.Error
		for topic, partitions := range resp.Topics {
			for _, p := range partitions {
				if err = errors.Join(err, p.Error); p.CommittedOffset >= 0 {
					offsets = append(offsets, Offset{Topic: topic, Partition: int32(p.Partition), Next: p.CommittedOffset, Metadata: p.Metadata})
				}
			}
		}
	}
	if errors.Is(err, kafkago.GroupIdNotFound) {
		return nil, nil
	}
	return offsets, failure(err, "read the offsets of group %q", group)
}

// SetGroupOffsets commits or removes offsets of a group that has no members.
func (a *Admin) SetGroupOffsets(ctx context.Context, group string, offsets []Offset) error {
	commits, removals := map[string][]offsetcommit.RequestPartition{}, map[string][]int{}
	for _, o := range offsets {
		if o.Next < 0 {
			removals[o.Topic] = append(removals[o.Topic], int(o.Partition))
		} else {
			commits[o.Topic] = append(commits[o.Topic], offsetcommit.RequestPartition{
				PartitionIndex: o.Partition, CommittedOffset: o.Next, CommittedLeaderEpoch: -1, CommittedMetadata: o.Metadata,
			})
		}
	}
	err := a.commitOffsets(ctx, group, commits)
	if err == nil {
		err = a.removeOffsets(ctx, group, removals)
	}
	return groupFailure(err, group)
}

// commitOffsets bypasses the client's own call, which always names leader epoch 0.
// A consumer takes an offset past the end of that epoch for a truncated log.
func (a *Admin) commitOffsets(ctx context.Context, group string, commits map[string][]offsetcommit.RequestPartition) error {
	if len(commits) == 0 {
		return nil
	}
	req := &offsetcommit.Request{GroupID: group, GenerationID: -1, RetentionTimeMs: -1}
	for topic, partitions := range commits {
		req.Topics = append(req.Topics, offsetcommit.RequestTopic{Name: topic, Partitions: partitions})
	}
	ctx, cancel := context.WithTimeout(ctx, a.client.Timeout)
	defer cancel()
	resp, err := a.transport.RoundTrip(ctx, a.client.Addr, req)
	if err != nil {
		return err
	}
	for _, topic := range resp.(*offsetcommit.Response).Topics {
		for _, p := range topic.Partitions {
			if p.ErrorCode != 0 {
				return fmt.Errorf("%s[%d]: %w", topic.Name, p.PartitionIndex, kafkago.Error(p.ErrorCode))
			}
		}
	}
	return nil
}

func (a *Admin) removeOffsets(ctx context.Context, group string, removals map[string][]int) error {
	if len(removals) == 0 {
		return nil
	}
	resp, err := a.client.OffsetDelete(ctx, &kafkago.OffsetDeleteRequest{GroupID: group, Topics: removals})
	if err != nil {
		return err
	}
	for _, partitions := range resp.Topics {
		for _, p := range partitions {
			if p.Error != nil && !errors.Is(p.Error, kafkago.UnknownTopicOrPartition) {
				return p.Error
			}
		}
	}
	return resp.Error
}

// DeleteGroup removes a group that has no members, with its offsets.
func (a *Admin) DeleteGroup(ctx context.Context, group string) error {
	resp, err := a.client.DeleteGroups(ctx, &kafkago.DeleteGroupsRequest{GroupIDs: []string{group}})
	if err == nil {
		err = resp.Errors[group]
	}
	return groupFailure(err, group)
}

func groupFailure(err error, group string) error {
	switch {
	case errors.Is(err, kafkago.GroupIdNotFound):
		return nil
	case errors.Is(err, kafkago.NonEmptyGroup), errors.Is(err, kafkago.UnknownMemberId), errors.Is(err, kafkago.GroupSubscribedToTopic):
		// A task that crashed stays a member until its session times out.
		return connect.Transient(fmt.Errorf("group %q still has members; stop every consumer in it: %w", group, err))
	}
	return failure(err, "change the offsets of group %q", group)
}
