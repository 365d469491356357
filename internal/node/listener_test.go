package node

import (
	"crypto/tls"
	"log/slog"
	"net"
	"strings"
	"testing"
)

// unbound claims an address, so that no test opens a port to other hosts.
type unbound struct {
	net.Listener
	ip net.IP
}

func (u unbound) Addr() net.Addr { return &net.TCPAddr{IP: u.ip} }

func TestAnOpenListenerDrawsAWarning(t *testing.T) {
	users := access{users: map[string]userSettings{"ops": {}}}
	for _, tt := range []struct {
		listener string
		ip       net.IP
		access   access
		want     string
	}{
		{"http://127.0.0.1:1", net.IPv6loopback, access{}, ""},
		{"http://:1", net.IPv4zero, access{}, "no authentication"},
		{"https://:1", net.IPv4zero, access{}, "no authentication"},
		{"http://:1", net.IPv4zero, access{needsCertificate: true}, "no authentication"},
		{"http://:1", net.IPv4zero, users, "unencrypted"},
		{"https://:1", net.IPv4zero, users, ""},
		{"https://:1", net.IPv4zero, access{needsCertificate: true}, ""},
	} {
		var log strings.Builder
		n := &Node{log: slog.New(slog.NewTextHandler(&log, nil))}
		tt.access.serverTLS = new(tls.Config)
		n.access.Store(&tt.access)
		n.guarded(unbound{ip: tt.ip}, tt.listener)
		if got := log.String(); (got == "") != (tt.want == "") || !strings.Contains(got, tt.want) {
			t.Errorf("%s with %+v logged %q, want %q", tt.listener, tt.access, got, tt.want)
		}
	}
}
