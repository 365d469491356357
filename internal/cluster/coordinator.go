package cluster

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/heartbeat"
	"github.com/segmentio/kafka-go/protocol/joingroup"
	"github.com/segmentio/kafka-go/protocol/leavegroup"
	"github.com/segmentio/kafka-go/protocol/syncgroup"

	"github.com/connectd-io/connectd/internal/kafka"
)

// A coordinator makes the four requests of Kafka's group protocol. kafka-go's
// Client would force the consumer's encoding on the metadata.
type coordinator struct {
	Config
	transport *kafkago.Transport
}

// A ticket is a member's place in one generation of the group.
type ticket struct {
	member     string
	generation int32
}

func newCoordinator(c Config) coordinator {
	transport := c.Kafka.NewTransport()
	transport.MetadataTopics = []string{} // nil asks for every topic, again and again
	return coordinator{c, transport}
}

func roundTrip[R kafkago.Response](ctx context.Context, c coordinator, limit time.Duration, request kafkago.Request, code func(R) int16) (response R, err error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	answer, err := c.transport.RoundTrip(ctx, kafkago.TCP(c.Kafka.Brokers...), request)
	if err != nil {
		return response, err
	}
	if response = answer.(R); code(response) != 0 {
		return response, kafkago.Error(code(response))
	}
	return response, nil
}

// join returns once every member has joined, or has been silent for its session.
func (c coordinator) join(ctx context.Context, member string, b bid) (*joingroup.Response, error) {
	return roundTrip(ctx, c, c.RebalanceTimeout+c.SessionTimeout, &joingroup.Request{
		GroupID: c.Group, MemberID: member, GroupInstanceID: c.Instance,
		SessionTimeoutMS: int32(c.SessionTimeout.Milliseconds()), RebalanceTimeoutMS: int32(c.RebalanceTimeout.Milliseconds()),
		ProtocolType: protocolType, Protocols: []joingroup.RequestProtocol{{Name: protocolName, Metadata: encode(b)}},
	}, func(r *joingroup.Response) int16 { return r.ErrorCode })
}

// sync returns the member's share. The leader gives those of all.
func (c coordinator) sync(ctx context.Context, t ticket, shares []share) ([]byte, error) {
	request := &syncgroup.Request{
		GroupID: c.Group, MemberID: t.member, GenerationID: t.generation, GroupInstanceID: c.Instance,
		ProtocolType: protocolType, ProtocolName: protocolName,
	}
	for _, s := range shares {
		request.Assignments = append(request.Assignments, syncgroup.RequestAssignment{MemberID: s.Member, Assignment: encode(s)})
	}
	response, err := roundTrip(ctx, c, c.RebalanceTimeout, request, func(r *syncgroup.Response) int16 { return r.ErrorCode })
	if err != nil {
		return nil, err
	}
	return response.Assignments, nil
}

// heartbeat gives up in time for another try within the lease.
func (c coordinator) heartbeat(ctx context.Context, t ticket) error {
	request := &heartbeat.Request{GroupID: c.Group, MemberID: t.member, GenerationID: t.generation, GroupInstanceID: c.Instance}
	_, err := roundTrip(ctx, c, c.SessionTimeout/3, request, heartbeatCode)
	return err
}

// heartbeatCode mends kafka-go v0.4.51, which reads the answer's two fields in
// the wrong order. Its ErrorCode is always zero, and the code lands in the last
// two bytes of the throttle time. A later release may have them right.
func heartbeatCode(r *heartbeat.Response) int16 {
	fields := reflect.TypeOf(*r)
	code, _ := fields.FieldByName("ErrorCode")
	throttle, _ := fields.FieldByName("ThrottleTimeMs")
	if code.Offset < throttle.Offset {
		return int16(r.ThrottleTimeMs)
	}
	return r.ErrorCode
}

func (c coordinator) leave(ctx context.Context, member string) error {
	request := &leavegroup.Request{GroupID: c.Group, Members: []leavegroup.RequestMember{{MemberID: member, GroupInstanceID: c.Instance}}}
	_, err := roundTrip(ctx, c, c.SessionTimeout, request, func(r *leavegroup.Response) int16 { return r.ErrorCode })
	return err
}

// explain classifies a failure to join, and says what to do about a refusal.
func (c coordinator) explain(err error) error {
	switch {
	case errors.Is(err, kafkago.InconsistentGroupProtocol):
		return fmt.Errorf("group %q has members that are not connectd workers, such as Java Kafka Connect workers, and the two cannot share a cluster: "+
			"stop them all first (one that crashed stays a member until its session.timeout.ms is over), or set another group.id and other topics", c.Group)
	case errors.Is(err, kafkago.FencedInstanceID):
		return fmt.Errorf("another worker with this host name and the address %s has joined group %q; give each worker its own listeners or rest.advertised.host.name", c.Self.ID, c.Group)
	case errors.Is(err, kafkago.InvalidSessionTimeout):
		return fmt.Errorf("session.timeout.ms=%d is outside the broker's group.min.session.timeout.ms and group.max.session.timeout.ms", c.SessionTimeout.Milliseconds())
	}
	return kafka.Classify(fmt.Errorf("join group %q: %w", c.Group, err))
}
