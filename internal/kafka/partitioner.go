package kafka

import "github.com/twmb/franz-go/pkg/kgo"

// AnyPartition places a record by its key as Java does, or anywhere if it has none.
const AnyPartition int32 = -1

// Beside is [AnyPartition] for a record read from the given partition: records
// with no key that were read together stay together, and so in order.
func Beside(partition int32) int32 { return AnyPartition - 1 - partition }

type partitioner struct{}

func (partitioner) ForTopic(topic string) kgo.TopicPartitioner {
	return topicPartitioner{kgo.StickyKeyPartitioner(nil).ForTopic(topic)}
}

type topicPartitioner struct{ byKey kgo.TopicPartitioner }

func (p topicPartitioner) RequiresConsistency(r *kgo.Record) bool {
	return r.Partition != AnyPartition || p.byKey.RequiresConsistency(r)
}

func (p topicPartitioner) Partition(r *kgo.Record, partitions int) int {
	switch {
	case r.Partition >= 0:
		return int(r.Partition)
	case r.Partition == AnyPartition || r.Key != nil:
		return p.byKey.Partition(r, partitions)
	}
	return int(Beside(r.Partition)) % partitions // Beside is its own inverse
}

// OnNewBatch moves records that may go anywhere on to another partition.
func (p topicPartitioner) OnNewBatch() {
	if sticky, ok := p.byKey.(kgo.TopicPartitionerOnNewBatch); ok {
		sticky.OnNewBatch()
	}
}
