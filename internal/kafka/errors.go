package kafka

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/connectd-io/connectd/connect"
)

var (
	// Besides the codes that Kafka itself calls retriable.
	transientCodes = []*kerr.Error{
		kerr.RebalanceInProgress, kerr.ConcurrentTransactions, kerr.BrokerNotAvailable,
		kerr.TransactionAbortable, kerr.OperationNotAttempted,
	}
	authCodes = []*kerr.Error{
		kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed,
		kerr.TransactionalIDAuthorizationFailed, kerr.SaslAuthenticationFailed,
	}
	fencedCodes = []*kerr.Error{
		kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidTxnState, kerr.InvalidProducerIDMapping,
		kerr.FencedInstanceID, kerr.UnknownMemberID, kerr.IllegalGeneration,
	}
)

// Classify marks an error of either client as transient or fatal. A fenced
// producer or group member is also [connect.ErrFenced]. It returns nil for nil.
func Classify(err error) error {
	if _, marked := errors.AsType[*connect.Error](err); marked || err == nil {
		return err
	}
	code := codeOf(err)
	if code == nil {
		return classifyTransport(err)
	}
	marked := &connect.Error{Code: code.Message, Err: err}
	switch {
	case code.Retriable || slices.Contains(transientCodes, code):
		marked.Kind = connect.KindTransient
	case slices.Contains(authCodes, code):
		marked.Type = connect.ErrorAuth
	case slices.Contains(fencedCodes, code):
		marked.Message, marked.Err = err.Error(), errors.Join(err, connect.ErrFenced)
	}
	return marked
}

// codeOf returns the broker's error code in err, or nil.
func codeOf(err error) *kerr.Error {
	if code, ok := errors.AsType[kafkago.Error](err); ok {
		return kerr.TypedErrorForCode(int16(code))
	}
	code, _ := errors.AsType[*kerr.Error](err)
	return code
}

func classifyTransport(err error) error {
	_, isNet := errors.AsType[net.Error](err)
	_, hungUp := errors.AsType[*kgo.ErrFirstReadEOF](err)
	switch {
	case isNet, errors.Is(err, context.DeadlineExceeded):
		return connect.Transient(err)
	case errors.Is(err, kgo.ErrRecordTimeout):
		return &connect.Error{Kind: connect.KindTransient, Type: connect.ErrorTimeout, Err: err}
	case hungUp, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.ErrClosedPipe),
		errors.Is(err, kgo.ErrRecordRetries), kgo.IsRetryableBrokerErr(err):
		return &connect.Error{Kind: connect.KindTransient, Type: connect.ErrorConnection, Err: err}
	}
	return err
}
