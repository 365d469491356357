package task

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/internal/kafka"
	"github.com/connectd-io/connectd/internal/plan"
)

// A SinkOffset is a sink's place in one partition.
type SinkOffset struct {
	Topic     string
	Partition int32
	Next      int64 // -1 removes it
}

// SinkOffsets returns the offsets of a sink connector's consumer group.
func SinkOffsets(ctx context.Context, env Env, props map[string]string) ([]SinkOffset, error) {
	p, err := env.Catalog.Plan(props)
	if err != nil {
		return nil, err
	}
	admin := groupAdmin(p)
	defer admin.Close()
	committed, err := admin.GroupOffsets(ctx, p.ConsumerClient.Group)
	offsets := make([]SinkOffset, len(committed))
	for i, o := range committed {
		offsets[i] = SinkOffset{o.Topic, o.Partition, o.Next}
	}
	slices.SortFunc(offsets, func(a, b SinkOffset) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return offsets, err
}

// AlterSinkOffsets moves a stopped sink connector, in Kafka and in its offset store.
func AlterSinkOffsets(ctx context.Context, env Env, props map[string]string, offsets []SinkOffset) error {
	moves, checkpoints := make([]kafka.Offset, len(offsets)), map[partition]int64{}
	for i, o := range offsets {
		moves[i] = kafka.Offset{Topic: o.Topic, Partition: o.Partition, Next: o.Next}
		checkpoints[partition{o.Topic, o.Partition}] = o.Next
	}
	return changeOffsets(ctx, env, props,
		func(admin *kafka.Admin, group string) error { return admin.SetGroupOffsets(ctx, group, moves) },
		func(store connect.OffsetStore) error { return overwrite(ctx, store, checkpoints) })
}

// ResetSinkOffsets makes a stopped sink connector forget all its offsets.
func ResetSinkOffsets(ctx context.Context, env Env, props map[string]string) error {
	return changeOffsets(ctx, env, props,
		func(admin *kafka.Admin, group string) error { return admin.DeleteGroup(ctx, group) },
		func(store connect.OffsetStore) error {
			stored, err := store.Checkpoints(ctx)
			if err != nil {
				return err
			}
			cleared := map[partition]int64{}
			for _, c := range stored {
				cleared[partition{c.Topic, c.Partition}] = -1
			}
			return overwrite(ctx, store, cleared)
		})
}

// changeOffsets changes Kafka first, which refuses while a task still runs. If
// the store then fails, it keeps the connector from writing anything twice.
func changeOffsets(ctx context.Context, env Env, props map[string]string, inKafka func(*kafka.Admin, string) error, inStore func(connect.OffsetStore) error) error {
	p, err := env.Catalog.Plan(props)
	if err != nil {
		return err
	}
	return guard(func() error {
		sink, err := openForOffsets(ctx, env, p)
		if err != nil {
			return fmt.Errorf("open the sink, which may keep the offsets too: %w", err)
		}
		if sink != nil {
			defer sink.Close()
		}
		admin := groupAdmin(p)
		defer admin.Close()
		if err := inKafka(admin, p.ConsumerClient.Group); err != nil {
			return err
		}
		if store, ok := sink.(connect.OffsetStore); ok {
			if err := inStore(store); err != nil {
				return fmt.Errorf("the offsets are changed in Kafka but not in the destination; repeat the request: %w", err)
			}
		}
		return nil
	})
}

var errKeepsNoOffsets = errors.New("a sink that writes to Kafka keeps no offsets")

// openForOffsets returns nil for a sink that cannot be keeping offsets.
func openForOffsets(ctx context.Context, env Env, p *plan.Plan) (connect.Sink, error) {
	if !p.ExactlyOnce() || !p.Connector.Plugin.ExactlyOnce(p.Connector.Props) {
		return nil, nil
	}
	sink, err := connect.Open[connect.Sink](ctx, p.Connector.Plugin, p.Connector.Props, connect.Task{
		Connector: p.Name, Log: env.Log.With("connector", p.Name),
		OpenKafka: func(map[string]string) (connect.Sink, error) { return nil, errKeepsNoOffsets },
	})
	if errors.Is(err, errKeepsNoOffsets) {
		return nil, nil
	}
	return sink, err
}

// overwrite also fences any task that still believes it owns the partitions.
func overwrite(ctx context.Context, store connect.OffsetStore, offsets map[partition]int64) error {
	if len(offsets) == 0 {
		return nil
	}
	state, _ := json.Marshal(checkpointState{Format: checkpointFormat})
	var checkpoints []connect.Checkpoint
	for p, next := range offsets {
		checkpoints = append(checkpoints, connect.Checkpoint{Topic: p.topic, Partition: p.number, Next: next, State: state})
	}
	if _, err := store.Claim(ctx, checkpoints); err != nil {
		return err
	}
	return store.WriteWith(ctx, &connect.Batch{}, func() []connect.Checkpoint { return checkpoints })
}

// groupAdmin reaches the cluster that the connector consumes from.
func groupAdmin(p *plan.Plan) *kafka.Admin {
	if slices.Equal(p.AdminClient.Brokers, p.ConsumerClient.Brokers) {
		return kafka.NewAdmin(p.AdminClient)
	}
	return kafka.NewAdmin(p.ConsumerClient)
}
