package task

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/internal/plan"
	"github.com/connectd-io/connectd/internal/retry"
)

// A site is a place where something can fail.
type site struct {
	stage     connect.Stage
	component string
	operation string
	javaClass string
}

func siteOf(stage connect.Stage, part plan.Part, operation string) site {
	return site{stage, part.Plugin.Name, operation, part.JavaClass()}
}

var (
	atKafkaSetup = site{stage: connect.StageStart, component: "kafka", operation: "open"}
	atConsume    = site{stage: connect.StageConsume, component: "kafka", operation: "poll"}
	atOffsets    = site{stage: connect.StageConsume, component: "kafka", operation: "read offsets"}
	atProduce    = site{connect.StageProduce, "kafka", "send", "org.apache.kafka.clients.producer.KafkaProducer"}
	atReport     = site{stage: connect.StageReport, component: "dlq", operation: "write"}
	atCommit     = site{stage: connect.StageCommit, component: "kafka", operation: "commit"}
)

func (at site) String() string { return at.component + " " + at.operation }

// A sitedError is a failure of the runtime's own that came back through a connector.
type sitedError struct {
	at  site
	err error
}

func (e *sitedError) Error() string { return e.err.Error() }
func (e *sitedError) Unwrap() error { return e.err }

// of returns where err happened, which is at unless err knows better.
func (at site) of(err error) site {
	if sited, ok := errors.AsType[*sitedError](err); ok {
		return sited.at
	}
	return at
}

// A panicError holds the value, which may quote a payload, apart from its text.
type panicError struct{ value, stack string }

func (p *panicError) Error() string { return "panic: " + p.value + "\n" + p.stack }

// guard turns a panic into a fatal error.
func guard(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			message := fmt.Sprintf("panic with a value of type %T", value)
			if ofRuntime, ok := value.(runtime.Error); ok {
				message = "panic: " + ofRuntime.Error()
			}
			err = &connect.Error{Type: connect.ErrorUnknown, Message: message, Err: &panicError{fmt.Sprint(value), string(debug.Stack())}}
		}
	}()
	return f()
}

// guardRecord blames a panic on the record.
func guardRecord(f func() error) error {
	err := guard(f)
	if err == nil {
		return nil
	}
	if _, panicked := errors.AsType[*panicError](err); panicked {
		return &connect.Error{Kind: connect.KindBadRecord, Type: connect.ErrorUnknown, Err: err}
	}
	return err
}

func stackOf(err error) string {
	if p, ok := errors.AsType[*panicError](err); ok {
		return "\n" + p.stack
	}
	return ""
}

// call makes one outside call under a deadline, which is transient however the callee words it.
func (t *Task) call(ctx context.Context, at site, limit time.Duration, f func(context.Context) error) error {
	defer t.board.calling(at, limit)()
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := guard(func() error { return f(bounded) })
	if _, marked := errors.AsType[*connect.Error](err); err != nil && !marked && bounded.Err() != nil {
		if ctx.Err() != nil {
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		}
		return connect.Transient(fmt.Errorf("%w after %s: %w", context.DeadlineExceeded, limit, err))
	}
	return err
}

// patient is the policy for Kafka's own outages, which errors.retry.timeout does not bound.
func (t *Task) patient() retry.Policy {
	return retry.Policy{Timeout: -1, MaxDelay: t.plan.RetryMaxDelay}
}

// retry repeats try while it fails transiently, and shows that in the status.
func (t *Task) retry(ctx context.Context, at site, policy retry.Policy, try func() error) error {
	defer t.board.clearWait(at)
	err := policy.Do(ctx, try, func(err error) { t.noteRetry(at, err) })
	if retry.IsTransient(err) && ctx.Err() == nil {
		return exhausted(err, policy)
	}
	return err
}

func exhausted(err error, policy retry.Policy) error {
	return fmt.Errorf("%w; gave up after the errors.retry.timeout of %d ms", err, policy.Timeout.Milliseconds())
}

func (t *Task) noteRetry(at site, err error) {
	t.countError(at, err)
	t.metrics.Retries.Inc()
	t.board.wait(at, err)
	t.log.Warn("Retryable failure in "+at.of(err).String()+"; backing off", "error", err.Error())
}

func (t *Task) countError(at site, err error) {
	at = at.of(err)
	t.metrics.Errors.WithLabelValues(string(at.stage), at.component, at.operation, string(connect.Classify(err).Type)).Inc()
	t.metrics.Failures.Inc()
	t.metrics.LastError.SetToCurrentTime()
}

// fault wraps an error that ends the session, and returns nil for nil.
func (t *Task) fault(at site, err error) *connect.TaskError {
	if err == nil {
		return nil
	}
	t.countError(at, err)
	return t.blame(at.of(err).stage, nil, err)
}

// blame wraps an error that is already counted. r is the record at fault, or nil.
func (t *Task) blame(stage connect.Stage, r *connect.Record, err error) *connect.TaskError {
	fault := &connect.TaskError{Connector: t.id.Connector, Task: t.id.Task, Stage: stage, Err: err}
	switch {
	case r == nil:
	case r.Consumed != nil:
		fault.Topic, fault.Partition, fault.Offset = r.Consumed.Topic, r.Consumed.Partition, r.Consumed.Offset
	default:
		fault.Position = r.Position
	}
	return fault
}
