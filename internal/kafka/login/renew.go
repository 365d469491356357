package login

import (
	"context"
	"sync"
	"time"
)

const (
	// A credential is not used again this near its end. The session would be so
	// short that its renewal came within a second, which a broker refuses.
	endMargin = 3 * time.Second

	// renewalWait is how long logins wait for a new credential while the old one
	// is valid. A heartbeat may be among them, so it is well under a session timeout.
	renewalWait = time.Second

	// longestPause is the most time between two tries to renew a valid credential.
	longestPause = time.Minute
)

// A fetchFunc returns a credential and its life. It must set its own deadline.
type fetchFunc[T any] func(context.Context) (T, time.Duration, error)

// A renewing credential is fetched anew when four fifths of its life are over.
// If that fails or is slow, the old one serves until its end. The zero value is
// ready, and it is safe for concurrent use.
type renewing[T any] struct {
	mu         sync.Mutex
	value      T
	renew, end time.Time
	running    *attempt[T] // nil between fetches
}

// An attempt is one fetch, which all the logins that need it share. It goes on
// when they give up, so that a slow issuer still serves the next.
type attempt[T any] struct {
	started time.Time
	done    chan struct{} // closed once the rest is set
	value   T
	err     error
}

// get calls fetch if it is time to. A credential with no life is fetched at every call.
func (r *renewing[T]) get(ctx context.Context, fetch fetchFunc[T]) (T, error) {
	r.mu.Lock()
	old, end := r.value, r.end
	if time.Now().Before(r.renew) {
		r.mu.Unlock()
		return old, nil
	}
	if r.running == nil {
		r.running = &attempt[T]{started: time.Now(), done: make(chan struct{})}
		go r.run(context.WithoutCancel(ctx), r.running, fetch)
	}
	a := r.running
	r.mu.Unlock()

	var slow <-chan time.Time
	if time.Now().Before(end) {
		slow = time.After(time.Until(a.started.Add(renewalWait)))
	}
	select {
	case <-a.done:
		return a.value, a.err
	case <-slow:
		return old, nil
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}

func (r *renewing[T]) run(ctx context.Context, a *attempt[T], fetch fetchFunc[T]) {
	defer close(a.done)
	value, life, err := fetch(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running = nil
	switch left := time.Until(r.end); {
	case err == nil:
		r.value = value
		r.renew = a.started.Add(life - max(life/5, endMargin))
		r.end = a.started.Add(life - endMargin)
	case left > 0:
		r.renew = time.Now().Add(min(left/2, longestPause))
	default:
		a.err = err
		return
	}
	a.value = r.value
}

// renewNow makes the next get fetch.
func (r *renewing[T]) renewNow() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.renew = time.Time{}
}

// discard makes the next get fetch, with no old credential to fall back on.
func (r *renewing[T]) discard() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.renew, r.end = time.Time{}, time.Time{}
}
