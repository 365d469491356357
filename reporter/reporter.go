package reporter

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/connectd-io/connectd/connect"
)

// Options is what a [Reporter] needs of the task that it serves.
type Options struct {
	Connector string
	Task      int
	Log       *slog.Logger

	// Handlers replace the built-in policy of each class whose
	// behavior.on.CLASS.errors is not set.
	Handlers map[Class]Handler

	// Topic writes to the DLQ topic, and is nil when there is none. It is given
	// records whose key, value and headers are bytes.
	Topic connect.Sink

	// Envelope writes schema-and-payload JSON, for a source's record that
	// failed before it had bytes.
	Envelope connect.Converter
}

// A Reporter applies a connector's [Config] for one task. One goroutine uses it.
type Reporter struct {
	config   Config
	options  Options
	handlers map[Class]Handler
	loggers  []*logHandler
	window   window
	queue    []*letter
}

// New returns the reporter of one task.
func New(config Config, options Options) *Reporter {
	r := &Reporter{config: config, options: options, handlers: map[Class]Handler{}, window: window{budget: config.Budget}}
	for _, class := range classes {
		switch policy := config.policy(class); {
		case options.Handlers[class] != nil && config.ownPolicy(class) == "":
			r.handlers[class] = options.Handlers[class]
		case policy == "log":
			h := &logHandler{log: options.Log}
			r.handlers[class], r.loggers = h, append(r.loggers, h)
		case policy == "ignore":
			r.handlers[class] = ignoreHandler{}
		default:
			r.handlers[class] = failHandler{}
		}
	}
	return r
}

// MayStop reports whether Decide can return an error for the class. Nothing
// after such a failure may be written until it is decided.
func (r *Reporter) MayStop(class Class) bool {
	switch r.handlers[class].(type) {
	case *logHandler, ignoreHandler:
		return false
	}
	return true
}

// Reports tells whether a failure of the class gets a dead letter.
func (r *Reporter) Reports(class Class) bool {
	return r.options.Topic != nil && r.config.reports(class)
}

// Decide applies the policy of the failure's class. An error stops the task.
func (r *Reporter) Decide(ctx context.Context, f *Failure) error {
	return r.handlers[f.Class].Handle(ctx, f)
}

// Report logs a failure if that is asked for, and queues its dead letter for
// Flush if f.Reported is set. It returns whether it logged.
func (r *Reporter) Report(f *Failure) (logged bool) {
	if f.Reported && r.options.Topic != nil {
		r.queue = append(r.queue, &letter{failure: f})
	}
	if !r.config.Log || !r.config.reports(f.Class) {
		return false
	}
	r.options.Log.Error("record failed", "record", f.where(), "class", f.Class, "stage", f.Stage,
		"component", f.Component, "code", f.Code, "held", f.Held, "error", f.Message)
	return true
}

// Count adds a record to the window of errors.budget: one that failed, or with
// nil one that did not. It returns an error when the failure is over the budget.
func (r *Reporter) Count(f *Failure) error {
	if f == nil {
		r.window.records++
		return nil
	}
	return r.window.add(f)
}

// BatchLimit caps a batch at the window of errors.budget, which can only stop
// a task between batches.
func (c Config) BatchLimit(records int) int {
	if c.Budget.window == 0 {
		return records
	}
	return min(records, c.Budget.window)
}

// Queued returns how many dead letters wait for Flush.
func (r *Reporter) Queued() int { return len(r.queue) }

// Flush writes the queued dead letters, in order. After an error those that
// were not acknowledged stay queued.
func (r *Reporter) Flush(ctx context.Context) error {
	for _, h := range r.loggers {
		h.warnIfDue()
	}
	for len(r.queue) > 0 {
		batch := connect.Batch{Records: make([]connect.Record, len(r.queue)), StopOnReject: true}
		for i, l := range r.queue {
			batch.Records[i] = r.render(ctx, l)
		}
		err := r.options.Topic.Write(ctx, &batch)
		if err == nil {
			batch.Finish()
		}
		var unwritten []*letter
		for i, l := range r.queue {
			written, rejection := batch.Outcome(i)
			if !written {
				unwritten = append(unwritten, l)
			}
			if rejection != nil && err == nil && !l.shed(rejection) {
				err = &connect.Error{
					Type: connect.Classify(rejection).Type, Code: connect.Classify(rejection).Code,
					Err: fmt.Errorf("the letter for %s was refused: %w", l.failure.where(), rejection),
				}
			}
		}
		if r.queue = unwritten; err != nil {
			return fmt.Errorf("write to DLQ topic %q: %w", r.config.Topic, err)
		}
	}
	return nil
}

// Close logs the failures that no warning has counted yet.
func (r *Reporter) Close() {
	for _, h := range r.loggers {
		h.warn()
	}
}
