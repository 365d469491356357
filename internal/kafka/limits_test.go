package kafka

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestMaxRequestSizeBoundsEveryRequest(t *testing.T) {
	t.Parallel()
	const limit = 5000
	topics := []string{"a", strings.Repeat("b", 200)}
	for _, valueBytes := range []int{0, 100, 3000} {
		cluster := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(50, topics...))
		defer cluster.Close()
		var largest atomic.Int64
		cluster.ControlKey(kmsg.Produce.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
			onWire := kmsg.NewRequestFormatter(kmsg.FormatterClientID("connectd")).AppendRequest(nil, r, 0)
			largest.Store(max(largest.Load(), int64(len(onWire))))
			return nil, nil, false
		})
		settings, _ := ParseSettings(map[string]string{"bootstrap.servers": cluster.ListenAddrs()[0], "max.request.size": "5000"})
		p := NewProducer(settings, &Watch{})
		defer p.Close(t.Context())

		records := make([]Outgoing, 300)
		for i := range records {
			records[i].Record = kgo.Record{Topic: topics[i%2], Partition: int32(i / 2 % 50), Value: make([]byte, valueBytes)}
		}
		if err := p.Send(t.Context(), records, true); err != nil || !records[len(records)-1].Sent {
			t.Fatalf("Send = %v, want every record sent", err)
		}
		if got := largest.Load(); got == 0 || got > limit {
			t.Errorf("with values of %d bytes the largest request has %d, want at most %d", valueBytes, got, limit)
		}
	}
}
