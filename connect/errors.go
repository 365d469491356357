package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"
)

// ErrorKind says what a failure means for the task.
type ErrorKind uint8

const (
	// KindFatal stops the task with its offsets held. Every error that says
	// nothing else is fatal: a missing table must not drain a topic into the DLQ.
	KindFatal ErrorKind = iota

	// KindTransient is retried with backoff, and makes no dead letter.
	KindTransient

	// KindBadRecord is the fault of one record. It is reported and never retried.
	KindBadRecord
)

// ErrorType sorts failures for dead letters and metrics. It decides nothing.
type ErrorType string

// The error types are a closed set.
const (
	ErrorCanceled   ErrorType = "context_canceled"
	ErrorTimeout    ErrorType = "timeout"
	ErrorConnection ErrorType = "connection_error"
	ErrorConstraint ErrorType = "constraint_violation"
	ErrorInvalid    ErrorType = "invalid_data"
	ErrorTransient  ErrorType = "transient"
	ErrorAuth       ErrorType = "auth_error"
	ErrorUnknown    ErrorType = "unknown"
)

// ErrFenced says that another task has taken over. The epoch is thrown away,
// and the task starts again from its last commit.
var ErrFenced = errors.New("another task has taken over")

// An Error is a failure that a plugin has classified. It may be wrapped.
//
// Its text reaches logs and status, so it must hold no payload value and no
// secret. When the cause's text might, set Message: the cause then shows in the
// dead letter alone.
type Error struct {
	Kind       ErrorKind
	Type       ErrorType     // optional: [Classify] derives one
	Code       string        // the other system's own, such as a SQLSTATE
	Field      string        // the column, field or constraint at fault
	RetryAfter time.Duration // the least wait that the other system asked for
	Message    string        // replaces the text of Err
	Err        error
}

func (e *Error) Error() string {
	if e.Message == "" && e.Err != nil {
		return e.Err.Error()
	}
	return e.Message
}

func (e *Error) Unwrap() error { return e.Err }

// Transient marks err as worth retrying. It returns nil for nil.
func Transient(err error) error {
	if err == nil {
		return nil
	}
	return &Error{Kind: KindTransient, Err: err}
}

// BadRecordf returns an error that blames one record, formatted as by [fmt.Errorf].
func BadRecordf(format string, args ...any) error {
	return &Error{Kind: KindBadRecord, Err: fmt.Errorf(format, args...)}
}

// Classify returns what the outermost [Error] in err's chain says, with Type
// filled in, Message set to err's whole text and Err to err, which must not be nil.
func Classify(err error) *Error {
	var c Error
	if marked, ok := errors.AsType[*Error](err); ok {
		c = *marked
	}
	c.Message, c.Err = err.Error(), err
	c.Type = cmp.Or(c.Type, deriveType(c.Kind, err))
	return &c
}

func deriveType(kind ErrorKind, err error) ErrorType {
	netErr, isNet := errors.AsType[net.Error](err)
	_, isSocket := errors.AsType[*net.OpError](err)
	_, isLookup := errors.AsType[*net.DNSError](err)
	switch {
	case errors.Is(err, context.Canceled):
		return ErrorCanceled
	case errors.Is(err, context.DeadlineExceeded), isNet && netErr.Timeout():
		return ErrorTimeout
	case isSocket, isLookup:
		return ErrorConnection
	case kind == KindTransient:
		return ErrorTransient
	case kind == KindBadRecord:
		return ErrorInvalid
	}
	return ErrorUnknown
}
