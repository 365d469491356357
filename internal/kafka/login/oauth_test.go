package login

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/connectd-io/connectd/connect"
)

func TestATokenRidesOutAnOutageOfItsEndpoint(t *testing.T) {
	var down atomic.Bool
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600}`, rand.Text())
	}))
	defer endpoint.Close()
	address, err := url.Parse(endpoint.URL)
	if err != nil {
		t.Fatal(err)
	}
	source := &tokenSource{endpoint: address, id: "worker", secret: "canary-secret", scope: "kafka"}
	first, err := source.current(t.Context())
	if spare := source.token.end.Sub(source.token.renew); err != nil || spare.Round(time.Minute) != 12*time.Minute {
		t.Fatalf("a token of an hour is renewed %v before its end (error %v), want 12 minutes", spare, err)
	}
	down.Store(true)
	source.token.renewNow()
	if again, err := source.current(t.Context()); err != nil || again != first {
		t.Errorf("before its end: same token %v, error %v; want the same", again == first, err)
	}
	source.token.discard()
	if _, err := source.current(t.Context()); err == nil || connect.Classify(err).Kind != connect.KindTransient {
		t.Errorf("after its end: %v, want a transient error", err)
	}
}
