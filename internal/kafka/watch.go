package kafka

import (
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// silence is how long all brokers must be quiet before one failure means an outage.
const silence = 2 * time.Second

// A Watch notices when clients cannot reach Kafka. They retry by themselves and
// report nothing, so an outage would look like an idle topic. The zero Watch is
// ready, and it is safe for concurrent use.
type Watch struct {
	mu       sync.Mutex
	answered time.Time
	failure  error // the latest since the last answer
}

// OnBrokerConnect implements a hook of franz-go.
func (w *Watch) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err != nil {
		w.note(Classify(err))
	}
}

// OnBrokerRead implements a hook of franz-go.
func (w *Watch) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	// A broker answers these even to a client that it then turns away.
	opening := key == kmsg.ApiVersions.Int16() || key == kmsg.SASLHandshake.Int16() || key == kmsg.SASLAuthenticate.Int16()
	if err == nil && !opening || errors.Is(err, os.ErrDeadlineExceeded) {
		w.note(err)
	}
}

func (w *Watch) note(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failure = err; err == nil {
		w.answered = time.Now()
	}
}

// Outage returns why no broker answers and when one last did, or a nil error.
func (w *Watch) Outage() (since time.Time, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.answered) < silence {
		return time.Time{}, nil
	}
	return w.answered, w.failure
}
