package kafka_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/connectd-io/connectd/internal/kafka"
)

// The answer races the end of the context, so the test tries many times.
func TestSendThatIsAnsweredAsItIsCutShortCommitsOrFails(t *testing.T) {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "out"))
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	var cutShort atomic.Pointer[func()]
	cluster.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		(*cutShort.Load())()
		return nil, nil, false
	})
	settings, _ := kafka.ParseSettings(map[string]string{"bootstrap.servers": cluster.ListenAddrs()[0]})
	for try := range 300 {
		producer, err := kafka.NewTransactionalProducer(t.Context(), settings, &kafka.Watch{}, "id", kafka.ReplayHooks{})
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		cutShort.Store(new(func() { time.AfterFunc(time.Duration(try)*time.Microsecond/2, cancel) }))
		err = producer.Send(ctx, []kafka.Outgoing{{Record: kgo.Record{Topic: "out", Value: []byte("v")}}}, false)
		if err == nil {
			err = producer.Commit(t.Context())
		}
		if err != nil && !errors.Is(err, context.Canceled) {
			t.Fatalf("sending and committing: %v, want success or the context's error", err)
		}
		producer.Close(t.Context())
	}
}
