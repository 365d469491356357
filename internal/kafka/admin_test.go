package kafka

import (
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A cluster can have a hundred thousand partitions, and each task starts with such calls.
func TestAdminNeverListsEveryTopic(t *testing.T) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	var listings atomic.Int32
	cluster.ControlKey(kmsg.Metadata.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		if r.(*kmsg.MetadataRequest).Topics == nil {
			listings.Add(1)
		}
		return nil, nil, false
	})
	settings, _ := ParseSettings(map[string]string{"bootstrap.servers": cluster.ListenAddrs()[0]})
	admin := NewAdmin(settings)
	defer admin.Close()

	if _, err := admin.ClusterID(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := admin.EnsureTopic(t.Context(), Topic{Name: "new", Partitions: 3, ReplicationFactor: 1}); err != nil {
		t.Fatal(err)
	}
	if _, err := admin.TopicSettings(t.Context(), "new", "cleanup.policy"); err != nil {
		t.Fatal(err)
	}
	if partitions, err := admin.Partitions(t.Context(), "new"); partitions != 3 || listings.Load() > 0 {
		t.Errorf("partitions = %d (%v) after %d listings of every topic, want 3 after none", partitions, err, listings.Load())
	}
}
