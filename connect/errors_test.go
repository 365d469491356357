package connect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"
)

func TestClassify(t *testing.T) {
	for _, tt := range []struct {
		name string
		err  error
		kind ErrorKind
		typ  ErrorType
	}{
		{"unmarked is fatal", io.EOF, KindFatal, ErrorUnknown},
		{"transient", Transient(io.EOF), KindTransient, ErrorTransient},
		{"a bad record", BadRecordf("bad"), KindBadRecord, ErrorInvalid},
		{"the outermost mark wins", &Error{Err: BadRecordf("bad")}, KindFatal, ErrorUnknown},
		{"a stated type wins", &Error{Type: ErrorAuth, Err: context.Canceled}, KindFatal, ErrorAuth},
		{"canceled", context.Canceled, KindFatal, ErrorCanceled},
		{"a deadline", Transient(context.DeadlineExceeded), KindTransient, ErrorTimeout},
		{"a socket", Transient(&net.OpError{Op: "dial", Err: io.EOF}), KindTransient, ErrorConnection},
	} {
		t.Run(tt.name, func(t *testing.T) {
			err := fmt.Errorf("write: %w", tt.err)
			if got := Classify(err); got.Kind != tt.kind || got.Type != tt.typ || got.Error() != err.Error() || !errors.Is(got, tt.err) {
				t.Errorf("Classify = %+v, want kind %v and type %s", *got, tt.kind, tt.typ)
			}
		})
	}
	if err := Transient(nil); err != nil {
		t.Errorf("Transient(nil) = %v", err)
	}
}

func TestTaskErrorSaysWhere(t *testing.T) {
	cause := &Error{Message: "refused", Err: errors.New("canary")}
	position := Position{Struct(Field{"filename", String("a")}), Struct(Field{"position", Int64(4)})}
	for want, err := range map[string]*TaskError{
		"c task 1: orders[3]@18: TASK_PUT: refused":               {Task: 1, Stage: StagePut, Topic: "orders", Partition: 3, Offset: 18},
		"c task 0: {filename=a}@{position=4}: TASK_POLL: refused": {Stage: StagePoll, Position: position},
		"c: TASK_START: refused":                                  {Task: -1, Stage: StageStart},
	} {
		err.Connector, err.Err = "c", cause
		if err.Error() != want || !errors.Is(err, cause.Err) {
			t.Errorf("Error = %q, want %q and its cause", err, want)
		}
	}
}
