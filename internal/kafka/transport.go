package kafka

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/apiversions"
)

// maxIdle is how long an unused connection is trusted. Routers forget quiet ones and tell nobody.
const maxIdle = 30 * time.Second

// A Transport sends each of kafka-go's requests to the broker that the caller
// names. It is safe for concurrent use. Pass its errors to [Classify].
//
// kafka-go's own sends heartbeats to any broker, asks only the bootstrap
// addresses, all under one deadline, and answers metadata from a cache. Its
// SASL has no deadline, takes a lost connection for a wrong password, and lets
// a session expire.
type Transport struct {
	settings Settings

	mu     sync.Mutex
	idle   []*requestConn // the latest last
	closed bool
}

type requestConn struct {
	*protocol.Conn
	address   string
	versions  map[protocol.ApiKey]int16 // of each request that the broker takes
	idleSince time.Time
}

// NewTransport returns a transport, which connects on first use.
func (s Settings) NewTransport() *Transport { return &Transport{settings: s} }

// RoundTrip implements [kafkago.RoundTripper]. Only ctx bounds the wait for the answer.
func (t *Transport) RoundTrip(ctx context.Context, broker net.Addr, request kafkago.Request) (response kafkago.Response, err error) {
	address := broker.String()
	conn := t.takeIdle(address)
	if conn == nil {
		conn, err = t.connect(ctx, address)
	}
	if err == nil {
		response, err = conn.roundTrip(ctx, request)
	}
	if err != nil {
		return nil, fmt.Errorf("broker %s: %w", address, cmp.Or(ctx.Err(), err))
	}
	t.keepIdle(conn)
	return response, nil
}

// roundTrip closes the connection when it fails.
func (conn *requestConn) roundTrip(ctx context.Context, request kafkago.Request) (kafkago.Response, error) {
	// The broker would hang up, which looks like an outage.
	if _, offered := conn.versions[request.ApiKey()]; !offered {
		conn.Close()
		return nil, fmt.Errorf("it takes no %s request: %w", request.ApiKey(), kafkago.UnsupportedVersion)
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	response, err := conn.RoundTrip(request)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
	}
	return response, err
}

func (t *Transport) connect(ctx context.Context, address string) (*requestConn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	dial := t.settings.dial
	if t.settings.mechanism != nil {
		dial = t.settings.dialAndLogIn
	}
	raw, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	conn := &requestConn{Conn: protocol.NewConn(raw, t.settings.clientID()), address: address, versions: map[protocol.ApiKey]int16{protocol.ApiVersions: 0}}
	answer, err := conn.roundTrip(ctx, &apiversions.Request{})
	if err != nil {
		return nil, err
	}
	for _, offered := range answer.(*apiversions.Response).ApiKeys {
		key := protocol.ApiKey(offered.ApiKey)
		conn.versions[key] = key.SelectVersion(offered.MinVersion, offered.MaxVersion)
	}
	conn.SetVersions(conn.versions)
	return conn, nil
}

func (t *Transport) takeIdle(address string) *requestConn {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.idle) > 0 && time.Since(t.idle[0].idleSince) > maxIdle {
		t.idle[0].Close()
		t.idle = t.idle[1:]
	}
	for i, c := range slices.Backward(t.idle) {
		if c.address == address {
			t.idle = slices.Delete(t.idle, i, i+1)
			return c
		}
	}
	return nil
}

func (t *Transport) keepIdle(conn *requestConn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		conn.Close()
		return
	}
	conn.idleSince = time.Now()
	t.idle = append(t.idle, conn)
}

// Close drops the idle connections, and the others as their requests end.
func (t *Transport) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range t.idle {
		c.Close()
	}
	t.idle, t.closed = nil, true
}
