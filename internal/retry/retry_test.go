package retry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/connectd-io/connectd/connect"
)

var errDown = connect.Transient(errors.New("down"))

func TestDoEnds(t *testing.T) {
	asksAMinute := &connect.Error{Kind: connect.KindTransient, RetryAfter: time.Minute, Message: "slow down"}
	for _, tt := range []struct {
		name    string
		err     error
		timeout time.Duration
		want    time.Duration
	}{
		{"at once on a fatal error", errors.New("no table"), -1, 0},
		{"at once on a bad record", connect.BadRecordf("bad"), -1, 0},
		{"at once with no budget", errDown, 0, 0},
		{"when the budget is spent", errDown, time.Minute, time.Minute},
		{"with its context", errDown, -1, time.Hour},
		{"rather than come back sooner than asked", asksAMinute, 90 * time.Second, time.Minute},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				start := time.Now()
				err := Policy{Timeout: tt.timeout, MaxDelay: time.Second}.Do(ctx, func() error { return tt.err }, nil)
				if took := time.Since(start); !errors.Is(err, tt.err) || took != tt.want {
					t.Errorf("Do = %v after %s, want %v after %s", err, took, tt.err, tt.want)
				}
			})
		})
	}
}

func TestDelaysGrowWithJitterUpToTheCap(t *testing.T) {
	b := Backoff{Policy: Policy{Timeout: -1, MaxDelay: 3 * time.Second}}
	distinct := map[time.Duration]bool{}
	for i := range 100 {
		delay, _ := b.Next(errDown)
		if delay > b.MaxDelay || i == 0 && delay > 2*firstDelay || i > 10 && delay < time.Second {
			t.Fatalf("delay %d = %s", i, delay)
		}
		distinct[delay] = true
	}
	if len(distinct) < 50 {
		t.Errorf("%d distinct delays of 100, want jitter", len(distinct))
	}
}

func TestBudgetRefillsAsItsWindowMoves(t *testing.T) {
	b, start := Budget{Max: 2, Window: time.Minute}, time.Now()
	for _, tt := range []struct {
		second time.Duration
		want   bool
	}{{0, true}, {30, true}, {59, false}, {60, true}, {61, false}} {
		if got := b.Spend(start.Add(tt.second * time.Second)); got != tt.want {
			t.Errorf("Spend at %d s = %v, want %v", tt.second, got, tt.want)
		}
	}
}
