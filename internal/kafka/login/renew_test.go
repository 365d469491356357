package login

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var errAway = errors.New("the issuer is away")

// A slowIssuer numbers its credentials, which last an hour.
type slowIssuer struct {
	delay time.Duration
	away  atomic.Bool
	asked atomic.Int64
}

func (i *slowIssuer) fetch(ctx context.Context) (int64, time.Duration, error) {
	n := i.asked.Add(1)
	time.Sleep(i.delay)
	if i.away.Load() {
		return 0, 0, errAway
	}
	return n, time.Hour, ctx.Err()
}

// The clock of these tests is synctest's, so they take no time.
func TestASilentIssuerDelaysNoLoginForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r renewing[int64]
		issuer := &slowIssuer{delay: 7 * time.Second}
		want := func(credential int64, failure error, wait time.Duration) {
			t.Helper()
			start := time.Now()
			got, err := r.get(t.Context(), issuer.fetch)
			if got != credential || !errors.Is(err, failure) || time.Since(start) != wait {
				t.Fatalf("got %d, %v after %v; want %d, %v after %v", got, err, time.Since(start), credential, failure, wait)
			}
		}
		want(1, nil, issuer.delay)
		time.Sleep(47 * time.Minute)
		want(1, nil, 0)

		issuer.away.Store(true)
		time.Sleep(time.Minute)
		want(1, nil, renewalWait)
		want(1, nil, 0)
		time.Sleep(longestPause / 2)
		want(1, nil, 0)
		time.Sleep(12 * time.Minute)
		want(0, errAway, issuer.delay)

		issuer.away.Store(false)
		want(4, nil, issuer.delay)
		r.renewNow()
		want(4, nil, renewalWait)
		time.Sleep(issuer.delay)
		want(5, nil, 0)
		r.discard()
		want(6, nil, issuer.delay)
	})
}

func TestLoginsShareAFetchThatOutlivesTheFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r renewing[int64]
		issuer := &slowIssuer{delay: 5 * time.Second}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := r.get(ctx, issuer.fetch); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the login that gave up got %v, want its deadline", err)
		}
		var logins sync.WaitGroup
		for range 10 {
			logins.Go(func() {
				if got, err := r.get(t.Context(), issuer.fetch); got != 1 || err != nil {
					t.Errorf("got %d, %v; want the first credential", got, err)
				}
			})
		}
		logins.Wait()
	})
}
