package dlq

import (
	"context"
	"time"

	"github.com/connectd-io/connectd/internal/retry"
)

const (
	discardLetters = 20_000 // in one receipt

	// abandonedAfter is when any worker takes over a discard. Two at once do no harm.
	abandonedAfter = 10 * time.Second
)

// runDiscards needs no task, so a connector that is stopped or has failed can be cleaned up.
func (s *Service) runDiscards(ctx context.Context) {
	for {
		var connectors []string
		select {
		case name := <-s.discards:
			connectors = []string{name}
		case <-time.After(abandonedAfter / 2):
			connectors = s.abandonedDiscards()
		case <-ctx.Done():
			return
		}
		for _, name := range connectors {
			d, running := s.duty(name)
			if !running || d.Action != actionDiscard {
				continue
			}
			if err := s.discard(ctx, name, d.id); err != nil && ctx.Err() == nil && !retry.IsTransient(err) {
				_ = s.endJob(ctx, name, d.id, jobFailed, err.Error()) // else it is tried, and fails, again
			}
		}
	}
}

func (s *Service) abandonedDiscards() (connectors []string) {
	s.journal.mu.RLock()
	defer s.journal.mu.RUnlock()
	for name, l := range s.journal.ledgers {
		if j := l.running(); j != nil && j.Action == actionDiscard && time.Since(j.Updated) > abandonedAfter {
			connectors = append(connectors, name)
		}
	}
	return connectors
}

func (s *Service) discard(ctx context.Context, connector, id string) error {
	p, err := s.planOf(connector)
	if err != nil {
		return err
	}
	return s.withView(ctx, p, toEnd, 0, func(v *view) error {
		for d, _ := s.duty(connector); d.id == id; d, _ = s.duty(connector) {
			left, complete := v.remaining(d, []int{0}, discardLetters)
			g := group{verdict: verdict{Outcome: discarded, Note: d.Reason}, Count: len(left[0])}
			for i := 0; i < g.Count && !d.DryRun; i++ {
				g.Marks = append(g.Marks, v.markID(&left[0][i]))
			}
			e := newEvent(connector, id)
			e.Receipt = &receipt{Number: d.shares[0].next, Last: complete[0], Groups: []group{g}}
			if err := s.journal.append(ctx, e); err != nil {
				return err
			}
		}
		return nil
	})
}
