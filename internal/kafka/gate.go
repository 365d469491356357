package kafka

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A gate holds back the brokers' answers until a whole wave is in batches.
//
// A refusal fails only what its partition has buffered so far, and the client
// may send before it is told to flush. Without the gate, records buffered after
// the refusal would overtake the good ones that it failed.
type gate struct {
	wave atomic.Pointer[boarding]
}

// A boarding counts the records of one wave that are not in a batch yet.
type boarding struct {
	context.Context // ends when none is left
	finish          context.CancelFunc
	left            atomic.Int64
}

// A ticket is the Context of one record of a wave.
type ticket struct {
	context.Context
	wave *boarding
	used atomic.Bool
}

// shut closes the gate until n tickets are used or ctx ends.
func (g *gate) shut(ctx context.Context, n int) (tickets []ticket, opened <-chan struct{}) {
	wave := &boarding{}
	wave.Context, wave.finish = context.WithCancel(ctx)
	wave.left.Store(int64(n))
	g.wave.Store(wave)
	lasting := context.WithoutCancel(ctx) // only closing the client gives up on a record
	tickets = make([]ticket, n)
	for i := range tickets {
		tickets[i].Context, tickets[i].wave = lasting, wave
	}
	return tickets, wave.Done()
}

// use notes that the record is in a batch, or has failed and never will be.
func (t *ticket) use() {
	if !t.used.Swap(true) && t.wave.left.Add(-1) == 0 {
		t.wave.finish()
	}
}

// OnProduceRecordPartitioned implements a hook of franz-go.
func (g *gate) OnProduceRecordPartitioned(r *kgo.Record, _ int32) {
	r.Context.(*ticket).use()
}

// OnBrokerRead implements a hook of franz-go, which runs before the answer is handled.
func (g *gate) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.Produce.Int16() {
		<-g.wave.Load().Done()
	}
}
