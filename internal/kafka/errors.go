package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/internal/kafka/login"
)

var (
	// Besides the codes that Kafka itself calls retriable.
	transientCodes = []*kerr.Error{
		kerr.RebalanceInProgress, kerr.ConcurrentTransactions, kerr.BrokerNotAvailable,
		kerr.TransactionAbortable, kerr.OperationNotAttempted,
	}
	// What to do about each refusal of a login or of a right.
	authAdvice = map[*kerr.Error]string{
		kerr.TopicAuthorizationFailed:           "an ACL is missing: allow the client's principal Read on the topic to consume it, Write to produce to it, or Create to create it",
		kerr.GroupAuthorizationFailed:           "an ACL is missing: allow the client's principal Read on the group, or Delete to remove its offsets",
		kerr.TransactionalIDAuthorizationFailed: "an ACL is missing: allow the client's principal Write on the transactional id",
		kerr.ClusterAuthorizationFailed:         "an ACL is missing on the cluster: for a producer, allow its principal IdempotentWrite or set enable.idempotence=false",
		kerr.SaslAuthenticationFailed:           "check the credentials in sasl.jaas.config, and that the broker has them for this sasl.mechanism",
		kerr.UnsupportedSaslMechanism:           "set sasl.mechanism to one that the broker's listener enables",
		kerr.IllegalSaslState:                   "the broker's listener takes no SASL: use the port of one that does, or change security.protocol",
	}
	fencedCodes = []*kerr.Error{
		kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidTxnState, kerr.InvalidProducerIDMapping,
		kerr.FencedInstanceID, kerr.UnknownMemberID, kerr.IllegalGeneration,
	}
)

// Classify marks an error of either client as transient or fatal. A fenced
// producer or group member is also [connect.ErrFenced]. It returns nil for nil,
// and leaves [ErrLost] fatal whatever its cause, since no retry by the same consumer helps.
func Classify(err error) error {
	if _, marked := errors.AsType[*connect.Error](err); marked || err == nil || errors.Is(err, ErrLost) {
		return err
	}
	code := codeOf(err)
	if code == nil {
		return classifyTransport(err)
	}
	marked := &connect.Error{Code: code.Message, Err: err}
	switch {
	case code == kerr.SaslAuthenticationFailed && login.MayPassLater(err),
		code.Retriable || slices.Contains(transientCodes, code):
		marked.Kind = connect.KindTransient
	case authAdvice[code] != "":
		marked.Type, marked.Message = connect.ErrorAuth, strings.TrimSuffix(err.Error(), ".")+"; "+authAdvice[code]
	case slices.Contains(fencedCodes, code):
		marked.Message, marked.Err = err.Error(), errors.Join(err, connect.ErrFenced)
	}
	return marked
}

// Unanswered classifies the error of a request that franz-go was given as it
// is. Such a request fails only for want of an answer, as when its broker has
// just left the cluster, and franz-go gives some of those errors no type.
func Unanswered(err error) error {
	err = Classify(err)
	if _, marked := errors.AsType[*connect.Error](err); marked || err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return &connect.Error{Kind: connect.KindTransient, Type: connect.ErrorConnection, Err: err}
}

// authFailure is fatal. It wraps no cause, since the clients retry whatever holds a network error.
func authFailure(format string, args ...any) error {
	return &connect.Error{Type: connect.ErrorAuth, Message: fmt.Sprintf(format, args...)}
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
	_, earlyEOF := errors.AsType[*kgo.ErrFirstReadEOF](err)
	switch {
	case isNet, errors.Is(err, context.DeadlineExceeded):
		return connect.Transient(err)
	case errors.Is(err, kgo.ErrRecordTimeout):
		return &connect.Error{Kind: connect.KindTransient, Type: connect.ErrorTimeout, Err: err}
	case earlyEOF, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.ErrClosedPipe),
		errors.Is(err, kgo.ErrRecordRetries), kgo.IsRetryableBrokerErr(err):
		return &connect.Error{Kind: connect.KindTransient, Type: connect.ErrorConnection, Err: err}
	}
	return err
}
