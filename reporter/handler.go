package reporter

import (
	"context"
	"fmt"
	"log/slog"
	"time"
)

// A Handler is the policy for one class of failure. The policies fail, log and
// ignore are handlers too. Tasks share a handler and call it concurrently.
type Handler interface {
	// Handle returns nil to go on past the record, or an error to stop the task
	// with the record's offset held. Either way the record is reported. It must
	// not change f, and sees a record again when its epoch is read again.
	Handle(ctx context.Context, f *Failure) error
}

type failHandler struct{}

func (failHandler) Handle(_ context.Context, f *Failure) error {
	return fmt.Errorf("%w; offset not committed; to divert such records, set errors.deadletterqueue.topic.name and behavior.on.%s.errors=log", f.Err, f.Class)
}

type ignoreHandler struct{}

func (ignoreHandler) Handle(context.Context, *Failure) error { return nil }

const warningInterval = 10 * time.Second

// A logHandler warns at once of a first failure, and then with a count at most
// once an interval. It belongs to one task.
type logHandler struct {
	log    *slog.Logger
	warned time.Time
	count  int
	latest *Failure
}

func (h *logHandler) Handle(_ context.Context, f *Failure) error {
	h.count, h.latest = h.count+1, f
	h.warnIfDue()
	return nil
}

func (h *logHandler) warnIfDue() {
	if time.Since(h.warned) >= warningInterval {
		h.warn()
	}
}

func (h *logHandler) warn() {
	if h.count == 0 {
		return
	}
	h.log.Warn("records failed and were passed over", "class", h.latest.Class, "count", h.count,
		"dead_lettered", h.latest.Reported, "latest", h.latest.where(), "error", h.latest.Message)
	h.warned, h.count, h.latest = time.Now(), 0, nil
}
