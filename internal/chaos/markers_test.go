//go:build heavy

package chaos

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/connectd-io/connectd/internal/testenv"
)

const committers = 40

// This is the reason for testenv.StartRestartableKafka, shown with no code of
// connectd's. Once a new Kafka fails the first case, tests can do without it.
func TestASoleBrokerDropsMarkersUnlessItIsRestartable(t *testing.T) {
	restartable := func(tb testing.TB) *testenv.Server {
		broker, _ := testenv.StartRestartableKafka(tb, 0)
		return broker
	}
	for _, tt := range []struct {
		name  string
		start func(testing.TB) *testenv.Server
		hangs bool
	}{{"plain", testenv.StartKafka, true}, {"restartable", restartable, false}} {
		t.Run(tt.name, func(t *testing.T) {
			broker := tt.start(t)
			var log strings.Builder
			hanging, restarts := 0, 0
			for ; restarts < 6 && hanging == 0; restarts++ {
				topic := fmt.Sprint("restart-", restarts)
				testenv.CreateTopic(t, broker.Addr, topic, 1, nil)
				stop := keepCommitting(t, broker.Addr, topic)
				[]func(){broker.Crash, broker.Halt}[restarts%2]()
				stop()
				broker.MoveLog(&log)
				broker.Start()
				hanging = countHanging(t, broker.Addr, topic)
			}
			broker.MoveLog(&log)
			dropped := strings.Count(log.String(), "these partitions are likely deleted already")
			t.Logf("after %d restarts %d transactions hang, and the broker has dropped the markers of %d", restarts, hanging, dropped)
			if (hanging > 0) != tt.hangs || (dropped > 0) != tt.hangs || hanging > dropped {
				t.Errorf("want some of each: %v, and none to hang but by dropped markers", tt.hangs)
			}
		})
	}
}

// keepCommitting returns once many clients commit as fast as they can.
func keepCommitting(t *testing.T, broker, topic string) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var begun, running sync.WaitGroup
	for i := range committers {
		client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.WithContext(ctx), kgo.TransactionalID(fmt.Sprint(topic, "-", i)),
			kgo.TransactionTimeout(10*time.Second), kgo.ProducerLinger(0), kgo.DefaultProduceTopic(topic))
		must(t, err)
		context.AfterFunc(ctx, client.Close)
		begun.Add(1)
		committed := sync.OnceFunc(begun.Done)
		running.Go(func() {
			defer committed()
			for client.BeginTransaction() == nil && client.ProduceSync(ctx, kgo.StringRecord("x")).FirstErr() == nil &&
				client.EndTransaction(ctx, kgo.TryCommit) == nil {
				committed()
			}
		})
	}
	begun.Wait()
	return func() { cancel(); running.Wait() }
}

// countHanging counts the transactions that are open on the topic when their coordinator has none.
func countHanging(t *testing.T, broker, topic string) (hanging int) {
	admin := kadm.NewClient(newClient(t, broker))
	testenv.Eventually(t, "the coordinator to end every transaction", func() bool {
		all, err := admin.ListTransactions(t.Context(), nil, nil)
		ended := 0
		for id, x := range all {
			if strings.HasPrefix(id, topic) && x.State != "Ongoing" && !strings.HasPrefix(x.State, "Prepare") {
				ended++
			}
		}
		return err == nil && ended == committers // until it has loaded them, it lists none
	})
	producers, err := admin.DescribeProducers(t.Context(), kadm.TopicsSet{topic: {0: {}}})
	must(t, err)
	must(t, producers[topic].Partitions[0].Err)
	producers.EachProducer(func(p kadm.DescribedProducer) {
		if p.CurrentTxnStartOffset >= 0 {
			hanging++
		}
	})
	return hanging
}
