package cluster

import (
	"context"
	"sync/atomic"
	"time"
)

// A lease lasts while the coordinator cannot have expelled the member. Once it
// has ended it stays so, and the member needs a new one.
type lease struct {
	context.Context
	end   context.CancelFunc
	until atomic.Pointer[time.Time]
	timer *time.Timer
}

func newLease(until time.Time) *lease {
	l := &lease{}
	l.Context, l.end = context.WithCancel(context.Background())
	l.until.Store(&until)
	l.timer = time.AfterFunc(time.Until(until), l.end)
	return l
}

// Err reads the clock, since a process that thaws runs before its timers do.
func (l *lease) Err() error {
	if !time.Now().Before(*l.until.Load()) {
		l.end()
	}
	return l.Context.Err()
}

func (l *lease) live() bool { return l.Err() == nil }

// extend reports false for a lease that has ended.
func (l *lease) extend(until time.Time) bool {
	if l.live() && until.After(*l.until.Load()) {
		l.until.Store(&until)
		l.timer.Reset(time.Until(until))
	}
	return l.live()
}
