package sfapi

import (
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/connectd-io/connectd/connect"
)

// newBusStub hands the first request of the nth call, counted from 1, to handler.
func newBusStub(t *testing.T, handler func(n int32, request wireFields, stream grpc.ServerStream) error) *stub {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var calls atomic.Int32
	server := grpc.NewServer(grpc.ForceServerCodec(wireCodec{}), grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		var first message
		if err := stream.RecvMsg(&first); err != nil {
			return err
		}
		fields, _ := first.parse()
		return handler(calls.Add(1), fields, stream)
	}))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	s := newStub(t, http.NotFound)
	s.config.PubSubEndpoint, s.config.PubSubPlaintext = listener.Addr().String(), true
	return s
}

func busError(stream grpc.ServerStream, code codes.Code, cause string) error {
	stream.SetTrailer(metadata.Pairs("error-code", trailerRoot+cause))
	return status.Error(code, "refused "+strings.Join(metadata.ValueFromIncomingContext(stream.Context(), "accesstoken"), ""))
}

func keepalive(replayID string) message { return message{}.text(2, replayID).number(4, 100) }

func TestStreamFailuresAreClassified(t *testing.T) {
	for _, tt := range []struct {
		code                  codes.Code
		cause                 string
		transient, replayLost bool
	}{
		{codes.Unavailable, "service.unavailable", true, false},
		{codes.ResourceExhausted, "subscription.limit.exceeded", true, false},
		{codes.PermissionDenied, "service.protection.triggered", true, false},
		{codes.PermissionDenied, "concurrent.client.limit.exceeded", true, false},
		{codes.InvalidArgument, "subscription.fetch.replayid.corrupted", false, true},
		{codes.InvalidArgument, "subscription.fetch.replayid.validation.failed", false, true},
		{codes.InvalidArgument, "subscription.fetch.topic.mismatch", false, false},
		{codes.NotFound, "topic.not.found", false, false},
		{codes.Unauthenticated, "service.auth.error", false, false},
	} {
		t.Run(tt.cause, func(t *testing.T) {
			s := newBusStub(t, func(_ int32, _ wireFields, stream grpc.ServerStream) error {
				return busError(stream, tt.code, tt.cause)
			})
			_, err := s.Subscribe(t.Context(), "/data/X", Start{}, 100).Next()
			if err == nil || IsTransient(err) != tt.transient || errors.Is(err, ErrReplayRefused) != tt.replayLost || strings.Contains(err.Error(), "canary") {
				t.Errorf("Next = %v, want transient %v, replay id refused %v, and no token", err, tt.transient, tt.replayLost)
			}
		})
	}
}

func TestSubscriptionResumesBehindItsLastDelivery(t *testing.T) {
	const first = "a replay id of twenty-nine b\x00"
	s := newBusStub(t, func(n int32, request wireFields, stream grpc.ServerStream) error {
		if request.get(2).number != 2 {
			return status.Error(codes.InvalidArgument, "not CUSTOM")
		}
		if err := stream.SendMsg(keepalive(request.text(3) + "+")); err != nil {
			return err
		}
		switch n {
		case 1: // a routine close
			return nil
		case 2, 3: // each session lasts a while, and then expires
			return busError(stream, codes.Unauthenticated, "service.auth.error")
		}
		<-stream.Context().Done()
		return nil
	})
	sub := s.Subscribe(t.Context(), "/data/X", Start{After: []byte(first)}, 100)
	defer sub.Close()
	var got []string
	next := func() {
		d, err := sub.Next()
		if IsTransient(err) {
			d.Latest = []byte(connect.Classify(err).Type)
		} else if err != nil {
			t.Fatal(err)
		}
		got = append(got, strings.TrimPrefix(string(d.Latest), first))
	}
	for range 5 {
		next()
	}
	sub.silence = time.Millisecond // the stream has gone mute
	next()
	sub.silence = silenceLimit
	next()
	if want := []string{"+", "connection_error", "++", "+++", "++++", "timeout", "+++++"}; !slices.Equal(got, want) || s.logins.Load() != 3 {
		t.Errorf("deliveries = %q after %d logins, want %q after 3", got, s.logins.Load(), want)
	}
}

func TestPublishResultsAreMatchedByCorrelationKey(t *testing.T) {
	s := newBusStub(t, func(_ int32, _ wireFields, stream grpc.ServerStream) error {
		refused := message{}.bytes(2, message{}.number(1, 1).text(2, "STRING_TOO_LONG: Note__c")).text(3, "b")
		return stream.SendMsg(message{}.bytes(1, refused).bytes(1, message{}.text(1, "replay").text(3, "a")))
	})
	faults, err := s.Publish(t.Context(), "/event/X__e", []Event{{ID: "a"}, {ID: "b"}})
	if err != nil || faults[0] != nil || len(faults[1]) != 1 || faults[1][0].Code != "STRING_TOO_LONG" {
		t.Errorf("Publish = %v, %v, want the second event refused", faults, err)
	}
}

func TestPubSubUsesTLSUnlessToldOtherwise(t *testing.T) {
	s := newBusStub(t, func(int32, wireFields, grpc.ServerStream) error {
		t.Error("a call arrived in the clear")
		return nil
	})
	s.config.PubSubPlaintext = false
	if _, err := s.Topic(t.Context(), "/event/X__e"); err == nil || !strings.Contains(err.Error(), "handshake") {
		t.Errorf("Topic = %v, want a failed TLS handshake", err)
	}
}
