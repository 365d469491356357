package kafka

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	dialTimeout  = 10 * time.Second
	probeTimeout = 2 * time.Second
)

func (c Connection) usesTLS() bool  { return strings.HasSuffix(c.Protocol, "SSL") }
func (c Connection) usesSASL() bool { return strings.HasPrefix(c.Protocol, "SASL") }

// dial connects both clients. It tells a refusal, which is fatal, from an
// outage: left alone, the clients would retry both without end.
func (c Connection) dial(ctx context.Context, _, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := c.open(ctx, address)
	if err == nil {
		return &brokerConn{Conn: conn, settings: c, address: address}, nil
	}
	if c.usesTLS() && hungUp(err) && (Connection{}).probe(address, kmsg.NewPtrApiVersionsRequest()) != nil {
		return nil, authFailure("broker %s does not speak TLS there, and security.protocol is %s; use the port of its TLS listener, or change security.protocol", address, c.Protocol)
	}
	return nil, c.explainTLS(address, err)
}

// open reads the stores anew, so a renewed certificate needs no restart.
func (c Connection) open(ctx context.Context, address string) (net.Conn, error) {
	if !c.usesTLS() {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	config, err := c.Client()
	if err != nil {
		return nil, authFailure("%v", err)
	}
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", address)
}

// probe returns the answer to req on a connection of its own, or nil. It sends no password.
func (c Connection) probe(address string, req kmsg.Request) kmsg.Response {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	conn, err := c.open(ctx, address)
	if err != nil {
		return nil
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	resp := req.ResponseKind()
	if exchange(conn, "connectd", req, resp) != nil {
		return nil
	}
	return resp
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET)
}

// explainTLS returns err itself unless it is one side's refusal of the other.
func (c Connection) explainTLS(address string, err error) error {
	if _, wrongHost := errors.AsType[x509.HostnameError](err); wrongHost {
		return authFailure("the certificate of broker %s is for another host (%v); use a name that it has, or set ssl.endpoint.identification.algorithm to none", address, err)
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return authFailure("the certificate of broker %s is not trusted (%v); put its authority in ssl.truststore.location or ssl.truststore.certificates, or renew it", address, untrusted.Err)
	}
	if _, notTLS := errors.AsType[tls.RecordHeaderError](err); notTLS {
		return authFailure("%s does not speak TLS, and security.protocol is %s; check the port", address, c.Protocol)
	}
	const internalError, userCanceled = tls.AlertError(80), tls.AlertError(90) // a broker in trouble, or shutting down
	alert, ok := errors.AsType[*net.OpError](err)
	switch {
	case !ok || alert.Op != "remote error" || alert.Err.Error() == internalError.Error() || alert.Err.Error() == userCanceled.Error():
		return err
	case c.HasKey():
		return authFailure("broker %s refused the TLS handshake (%v); check that it trusts the client's certificate, and shares one of ssl.enabled.protocols", address, alert.Err)
	}
	return authFailure("broker %s refused the TLS handshake (%v); if it needs a client certificate, set ssl.keystore.location; else check ssl.enabled.protocols", address, alert.Err)
}

// A brokerConn explains the refusals that show only once requests are sent.
type brokerConn struct {
	net.Conn
	settings Connection
	address  string
	heard    bool // by Read, which one goroutine calls at a time
	writes   atomic.Int64
}

func (c *brokerConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func (c *brokerConn) Read(p []byte) (int, error) {
	const openingWrites = 3 // ApiVersions, twice for an older broker, and the first real request
	n, err := c.Conn.Read(p)
	first := !c.heard
	c.heard = c.heard || n > 0
	switch {
	case first && !c.settings.usesTLS() && n >= 2 && p[0] == 0x15 && p[1] == 0x03: // a TLS alert; as a length, 352 MB
		return 0, authFailure("broker %s expects TLS, and security.protocol is %s; set it to SSL or SASL_SSL", c.address, c.settings.Protocol)
	case first && err != nil: // under TLS 1.3 the verdict on our certificate comes after the handshake
		return n, c.settings.explainTLS(c.address, err)
	case hungUp(err) && !c.settings.usesSASL() && c.writes.Load() <= openingWrites:
		if offered := c.demandedMechanisms(); len(offered) > 0 {
			return n, authFailure("broker %s expects SASL, and security.protocol is %s; set it to SASL_%[2]s, with sasl.jaas.config and a sasl.mechanism among %q",
				c.address, c.settings.Protocol, offered)
		}
	}
	return n, err
}

// demandedMechanisms returns those of a broker that serves nobody who has not logged in.
func (c *brokerConn) demandedMechanisms() []string {
	offer, _ := c.settings.probe(c.address, &kmsg.SASLHandshakeRequest{Version: 1}).(*kmsg.SASLHandshakeResponse)
	if offer == nil || offer.ErrorCode != kerr.UnsupportedSaslMechanism.Code ||
		c.settings.probe(c.address, &kmsg.MetadataRequest{Version: 4, Topics: []kmsg.MetadataRequestTopic{}}) != nil {
		return nil
	}
	return offer.SupportedMechanisms
}
