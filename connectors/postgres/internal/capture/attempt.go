package capture

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/connectd-io/connectd/connect"
)

// errSlotMoved says that the slot changed between being looked at and being taken.
var errSlotMoved = errors.New("the slot has moved")

func (s *source) start() {
	ctx, cancel := context.WithCancelCause(context.Background())
	a := &attempt{cancel: cancel, attached: make(chan struct{}), done: make(chan struct{})}
	s.attempt = a
	go func() {
		var watcher sync.WaitGroup
		watcher.Go(func() { cancel(s.watch(ctx)) })
		defer func() {
			// The runtime guards only its own goroutines, and one task must not end the worker.
			if value := recover(); value != nil {
				a.err = fmt.Errorf("panic with a value of type %T", value)
				if ofRuntime, ok := value.(runtime.Error); ok {
					a.err = fmt.Errorf("panic: %w", ofRuntime)
				}
			}
			cancel(a.err)
			watcher.Wait()
			a.err = context.Cause(ctx)
			close(a.done)
		}()
		a.err = s.run(ctx, sync.OnceFunc(func() { close(a.attached) }))
	}()
}

// run never returns nil.
func (s *source) run(ctx context.Context, attached func()) error {
	if !s.streams() {
		return s.snapshotOnly(ctx, attached)
	}
	for {
		if err := s.out.awaitRoom(ctx, nil); err != nil {
			return err
		}
		if err := s.prepare(ctx, attached); err != nil {
			return err
		}
		// A stream that nobody reads is let go, or the server could not shut down.
		if err := s.stream(ctx, attached); !errors.Is(err, errNotPolled) && !errors.Is(err, errSlotMoved) {
			return err
		}
	}
}

func (s *source) snapshotOnly(ctx context.Context, attached func()) error {
	server, err := s.look(ctx)
	if err != nil {
		return err
	}
	s.database = server.database
	at := s.out.position()
	if at.commit == 0 {
		at = position{commit: server.walEnd, snapshot: true}
	}
	if at.snapshot {
		if err := s.snapshot(ctx, at, export{}, attached); err != nil {
			return err
		}
	}
	attached()
	s.task.Monitor.Note("snapshot", "finished, and snapshot.mode=initial_only streams nothing")
	<-ctx.Done()
	return ctx.Err()
}

// watch keeps the slot's gauges fresh, and returns when the server falls silent.
// Only so can a dead connection be told from a slow COPY or a wait for a lock.
func (s *source) watch(ctx context.Context) error {
	for {
		select {
		case <-time.After(s.timing.probe):
		case <-ctx.Done():
			return ctx.Err()
		}
		if _, err := s.look(ctx); err != nil && connect.Classify(err).Type == connect.ErrorTimeout {
			return err
		}
	}
}
