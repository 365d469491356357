package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/findcoordinator"
	"github.com/segmentio/kafka-go/protocol/metadata"
)

// nextBrokerDelay is how long one address has to answer before the next is tried beside it.
const nextBrokerDelay = 500 * time.Millisecond

// A Cluster is what one broker says of its cluster. Addresses are host:port.
type Cluster struct {
	ID         string
	Answered   string // the broker that said so
	Controller string // the only one that creates topics, under ZooKeeper
	Brokers    []string
}

// Locate returns the first answer of any broker, whether it is a bootstrap
// address or was learned since. If none answers, the error is that of a
// bootstrap address, and a refusal if there was one.
func (t *Transport) Locate(ctx context.Context) (Cluster, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type answer struct {
		Cluster
		err error
	}
	untried := t.settings.knownBrokers().candidates(t.settings.Brokers)
	answers := make(chan answer, len(untried))
	var failure error
	for left := len(untried); left > 0; {
		if len(untried) > 0 {
			address := untried[0]
			untried = untried[1:]
			go func() {
				cluster, err := t.describe(ctx, address)
				cluster.Answered = address
				answers <- answer{cluster, err}
			}()
		}
		select {
		case a := <-answers:
			if a.err == nil {
				return a.Cluster, nil
			}
			left--
			if slices.Contains(t.settings.Brokers, a.Answered) && !isRefusal(failure) {
				failure = a.err
			}
		case <-time.After(nextBrokerDelay):
		}
	}
	return Cluster{}, cmp.Or(failure, errNoBootstrap)
}

var errNoBootstrap = errors.New("bootstrap.servers is empty")

func (t *Transport) describe(ctx context.Context, address string) (Cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	answer, err := t.RoundTrip(ctx, kafkago.TCP(address), &metadata.Request{TopicNames: []string{}}) // nil would list every topic
	if err != nil {
		return Cluster{}, err
	}
	response := answer.(*metadata.Response)
	cluster := Cluster{ID: response.ClusterID, Controller: address}
	for _, b := range response.Brokers {
		cluster.Brokers = append(cluster.Brokers, hostPort(b.Host, b.Port))
		if b.NodeID == response.ControllerID {
			cluster.Controller = hostPort(b.Host, b.Port)
		}
	}
	return cluster, t.settings.knownBrokers().replace(cluster, slices.Contains(t.settings.Brokers, address))
}

// Coordinator returns the broker that coordinates a group now.
func (t *Transport) Coordinator(ctx context.Context, group string) (net.Addr, error) {
	cluster, err := t.Locate(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	answer, err := t.RoundTrip(ctx, kafkago.TCP(cluster.Answered), &findcoordinator.Request{Key: group})
	if err != nil {
		return nil, err
	}
	found := answer.(*findcoordinator.Response)
	if found.ErrorCode != 0 {
		return nil, fmt.Errorf("find the group's coordinator: %w", kafkago.Error(found.ErrorCode))
	}
	return kafkago.TCP(hostPort(found.Host, found.Port)), nil
}

func hostPort(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }
