package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	partitions     = 4
	cleanUpTimeout = time.Minute
)

// A lab is the servers, and the input topics that runs share.
type lab struct {
	broker, postgres string
	kafka            *kgo.Client
	admin            *kadm.Client
	inputs           map[dataset]string
}

func newLab(broker, postgres string) (*lab, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.MetadataMinAge(100*time.Millisecond), kgo.UnknownTopicRetries(100))
	if err != nil {
		return nil, err
	}
	return &lab{broker, postgres, client, kadm.NewClient(client), map[dataset]string{}}, nil
}

func (l *lab) close() error {
	defer l.kafka.Close()
	return l.deleteTopics(slices.Collect(maps.Values(l.inputs))...)
}

func newName() string { return "bench_" + strings.ToLower(rand.Text()[:12]) }

func (l *lab) createTopic(ctx context.Context, topic string) error {
	_, err := l.admin.CreateTopic(ctx, partitions, -1, nil, topic)
	return err
}

// deleteTopics also works after an interrupt.
func (l *lab) deleteTopics(topics ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), cleanUpTimeout)
	defer cancel()
	deleted, err := l.admin.DeleteTopics(ctx, topics...)
	for _, topic := range deleted {
		if !errors.Is(topic.Err, kerr.UnknownTopicOrPartition) {
			err = errors.Join(err, topic.Err)
		}
	}
	return err
}

// input returns the topic that holds the dataset, keyed by id.
func (l *lab) input(ctx context.Context, data dataset) (string, error) {
	if topic, filled := l.inputs[data]; filled {
		return topic, nil
	}
	topic := newName()
	l.inputs[data] = topic
	if err := l.createTopic(ctx, topic); err != nil {
		return "", err
	}
	produced := kgo.AbortingFirstErrPromise(l.kafka)
	for id := 0; id < data.records && ctx.Err() == nil; id++ {
		l.kafka.Produce(ctx, &kgo.Record{Topic: topic, Key: []byte(strconv.Itoa(id)), Value: data.value(id)}, produced.Promise())
	}
	return topic, errors.Join(produced.Err(), ctx.Err())
}

// checkTopic reads a topic as read_committed, and wants each of the tally's records in it with its very bytes.
func (l *lab) checkTopic(ctx context.Context, topic string, t *tally) error {
	ends, err := l.admin.ListEndOffsets(ctx, topic)
	if err = errors.Join(err, ends.Error()); err != nil {
		return err
	}
	unread := ends[topic]
	maps.DeleteFunc(unread, func(_ int32, end kadm.ListedOffset) bool { return end.Offset == 0 })
	reader, err := kgo.NewClient(kgo.SeedBrokers(l.broker), kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		return err
	}
	defer reader.Close()
	for len(unread) > 0 {
		fetches := reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			if r.Offset+1 >= unread[r.Partition].Offset {
				delete(unread, r.Partition)
			}
			if r.Attrs.IsControl() {
				continue
			}
			id, err := strconv.Atoi(string(r.Key))
			if err != nil || !bytes.Equal(r.Value, t.data.value(id)) {
				return fmt.Errorf("the record with key %q is not as it was sent", r.Key)
			}
			if err := t.add(id); err != nil {
				return err
			}
		}
	}
	return t.complete()
}
