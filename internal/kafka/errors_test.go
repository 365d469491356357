package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/connectd-io/connectd/connect"
)

func TestClassify(t *testing.T) {
	for _, tt := range []struct {
		err    error
		kind   connect.ErrorKind
		typ    connect.ErrorType
		fenced bool
	}{
		{kerr.NotEnoughReplicas, connect.KindTransient, connect.ErrorTransient, false},
		{kafkago.LeaderNotAvailable, connect.KindTransient, connect.ErrorTransient, false},
		{io.EOF, connect.KindTransient, connect.ErrorConnection, false},
		{context.DeadlineExceeded, connect.KindTransient, connect.ErrorTimeout, false},
		{kafkago.TopicAuthorizationFailed, connect.KindFatal, connect.ErrorAuth, false},
		{kerr.UnsupportedVersion, connect.KindFatal, connect.ErrorUnknown, false},
		{kerr.ProducerFenced, connect.KindFatal, connect.ErrorUnknown, true},
	} {
		err := Classify(fmt.Errorf("send: %w", tt.err))
		if got := connect.Classify(err); got.Kind != tt.kind || got.Type != tt.typ || errors.Is(err, connect.ErrFenced) != tt.fenced {
			t.Errorf("Classify(%v) = %+v, want kind %d, type %s, fenced %v", tt.err, *got, tt.kind, tt.typ, tt.fenced)
		}
	}
}
