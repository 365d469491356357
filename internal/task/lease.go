package task

import (
	"context"
	"errors"
	"fmt"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/internal/kafka"
)

var (
	atLease    = site{stage: connect.StageStart, component: "worker", operation: "join"}
	errNoLease = errors.New("the worker is out of touch with its cluster, where another may run this task by now")
)

// awaitLease comes before every session, whose first act is to fence the one
// before it: on a worker that was expelled, that would be its successor. It
// returns nil when the task stops, or is paused meanwhile.
func (t *Task) awaitLease() context.Context {
	if t.env.Lease == nil {
		return context.Background()
	}
	defer t.board.clearWait(atLease)
	for {
		lease, changed := t.env.Lease(t.id)
		if lease != nil {
			return lease
		}
		t.board.wait(atLease, fmt.Errorf("waiting for Kafka: %w", errNoLease))
		select {
		case <-changed:
		case <-t.pauseChanged:
			return nil
		case <-t.running.Done():
			return nil
		}
	}
}

// confirm follows the fencing of a source's predecessor. The leader fences old
// tasks only after it has stored new ones, so one of the two sees the other.
func (s *session) confirm(ctx context.Context) error {
	if s.env.Confirm == nil || !s.plan.ExactlyOnce() {
		return nil
	}
	return s.env.Confirm(ctx)
}

// Fence ends the transactions of a connector's first tasks, wherever they run,
// and keeps them from beginning more.
func Fence(ctx context.Context, env Env, props map[string]string, tasks int) error {
	p, err := env.Catalog.Plan(props)
	if err != nil {
		return err
	}
	for id := range tasks {
		t := &Task{env: env, id: ID{p.Name, id}}
		producer, err := kafka.NewTransactionalProducer(ctx, p.ProducerClient.Named(t.clientID("fencer")), &kafka.Watch{}, t.fullName(), kafka.ReplayHooks{})
		if err != nil {
			return err
		}
		producer.Close(ctx)
	}
	return nil
}
