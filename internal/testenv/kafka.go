package testenv

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Kafka returns the bootstrap address of the shared broker.
func Kafka(tb testing.TB) string {
	tb.Helper()
	return requireEnv(tb, "CONNECTD_TEST_KAFKA")
}

// CreateTopic creates a topic and returns once each of its partitions is served.
func CreateTopic(tb testing.TB, brokers, topic string, partitions int32, configs map[string]string) {
	tb.Helper()
	settings := make(map[string]*string, len(configs))
	for key, value := range configs {
		settings[key] = &value
	}
	withClient(tb, brokers, "create topic "+topic, func(ctx context.Context, client *kgo.Client) error {
		if _, err := kadm.NewClient(client).CreateTopic(ctx, partitions, -1, settings, topic); err != nil {
			return err
		}
		// The controller answers before the broker has heard of the topic.
		return untilSettled(ctx, func() error {
			layout, err := describeTopic(ctx, client, topic)
			if err != nil {
				return err
			}
			for _, partition := range layout.Partitions {
				if _, err := fetch(ctx, client, layout, partition, 0); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// Produce writes records, uncompressed, and returns once all are acknowledged.
// Kafka's default partitioner places them; each record's Partition and Offset
// are filled in. A missing topic is created if the broker allows that.
func Produce(tb testing.TB, brokers string, records ...*kgo.Record) {
	tb.Helper()
	// Batches fit a default topic, unless one record alone needs more.
	batchLimit := 1_000_000
	for _, record := range records {
		batchLimit = max(batchLimit, batchSizeBound(record))
	}
	withClient(tb, brokers, "produce", func(ctx context.Context, client *kgo.Client) error {
		return client.ProduceSync(ctx, records...).FirstErr()
	},
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(int32(batchLimit)),
		kgo.AllowAutoTopicCreation(),
		kgo.UnknownTopicRetries(100),
	)
}

// Committed returns a group's committed offsets in a topic, by partition. A
// partition with no commit is left out.
func Committed(tb testing.TB, brokers, group, topic string) map[int32]int64 {
	tb.Helper()
	committed := map[int32]int64{}
	withClient(tb, brokers, "fetch the offsets of group "+group, func(ctx context.Context, client *kgo.Client) error {
		return untilSettled(ctx, func() error {
			offsets, err := kadm.NewClient(client).FetchOffsets(ctx, group)
			if errors.Is(err, kerr.GroupIDNotFound) {
				return nil
			}
			if err != nil {
				return err
			}
			for partition, offset := range offsets[topic] {
				if offset.Err != nil {
					return offset.Err
				}
				if offset.At >= 0 {
					committed[partition] = offset.At
				}
			}
			return nil
		})
	})
	return committed
}

// batchSizeBound is at least the size of a batch that holds only this record.
func batchSizeBound(record *kgo.Record) int {
	const batchFraming, headerFraming = 1024, 10
	size := batchFraming + len(record.Key) + len(record.Value)
	for _, header := range record.Headers {
		size += headerFraming + len(header.Key) + len(header.Value)
	}
	return size
}

// withClient runs do with a client of its own, so that no goroutine outlives the call.
func withClient(tb testing.TB, brokers, what string, do func(context.Context, *kgo.Client) error, opts ...kgo.Opt) {
	tb.Helper()
	client, err := kgo.NewClient(append(opts,
		kgo.SeedBrokers(strings.Split(brokers, ",")...),
		kgo.MetadataMinAge(100*time.Millisecond),
		kgo.DisableClientMetrics(),
	)...)
	if err != nil {
		tb.Fatalf("%s: %v", what, err)
	}
	defer client.Close()
	ctx, cancel := patientContext()
	defer cancel()
	if err := do(ctx, client); err != nil {
		tb.Fatalf("%s at %s: %v", what, brokers, err)
	}
}

// untilSettled repeats try while the broker answers that it is not ready.
func untilSettled(ctx context.Context, try func() error) error {
	for {
		err := try()
		if !kerr.IsRetriable(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("still failing after %v: %w", patience, err)
		case <-time.After(pollInterval):
		}
	}
}
