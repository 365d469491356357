package node

import (
	"crypto/tls"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/connectd-io/connectd/rest"
)

// unbound claims an address, so that no test opens a port to other hosts.
type unbound struct {
	net.Listener
	ip net.IP
}

func (u unbound) Addr() net.Addr { return &net.TCPAddr{IP: u.ip} }

func TestAnOpenListenerDrawsAWarning(t *testing.T) {
	users := rest.Access{Users: make([]rest.User, 1)}
	for _, tt := range []struct {
		listener string
		ip       net.IP
		access   rest.Access
		want     string
	}{
		{"http://127.0.0.1:1", net.IPv6loopback, rest.Access{}, ""},
		{"http://:1", net.IPv4zero, rest.Access{}, "no authentication"},
		{"https://:1", net.IPv4zero, rest.Access{}, "no authentication"},
		{"http://:1", net.IPv4zero, rest.Access{NeedsCertificate: true}, "no authentication"},
		{"http://:1", net.IPv4zero, users, "unencrypted"},
		{"https://:1", net.IPv4zero, users, ""},
		{"https://:1", net.IPv4zero, rest.Access{NeedsCertificate: true}, ""},
	} {
		var log strings.Builder
		n := &Node{log: slog.New(slog.NewTextHandler(&log, nil))}
		n.access.Store(&access{Access: tt.access, serverTLS: new(tls.Config)})
		n.guarded(unbound{ip: tt.ip}, tt.listener)
		if got := log.String(); (got == "") != (tt.want == "") || !strings.Contains(got, tt.want) {
			t.Errorf("%s with %+v logged %q, want %q", tt.listener, tt.access, got, tt.want)
		}
	}
}
