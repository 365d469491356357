package node

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/connectd-io/connectd/rest"
)

// serve comes before the topics are read, so that probes hear "starting".
func (n *Node) serve(version string) error {
	for _, listener := range n.settings.Listeners {
		l, err := net.Listen("tcp", listenAddress(listener))
		if err != nil {
			return fmt.Errorf("%w; set listeners to an address that is free", err)
		}
		n.listeners = append(n.listeners, n.guarded(l, listener))
	}
	n.cluster = newMembership(n)
	n.server = rest.NewServer(api{n}, rest.Options{
		Version:  version,
		Log:      n.log,
		Metrics:  promhttp.HandlerFor(n.env.Metrics, promhttp.HandlerOpts{}),
		Tasks:    http.HandlerFunc(n.serveTasks),
		DLQ:      n.letters,
		Identify: func(r *http.Request) (rest.Caller, *rest.Error) { return n.access.Load().identify(r) },
	})
	n.server.BaseContext = listenerContext
	for _, l := range n.listeners {
		go func() {
			if err := n.server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
				n.end(fmt.Errorf("serve the REST API: %w", err))
			}
		}()
	}
	return nil
}

// URL is where this host reaches the REST API.
func (n *Node) URL() string {
	address := *n.listeners[0].Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return n.scheme() + "://" + address.String()
}

func (n *Node) advertised() string {
	address := n.listeners[0].Addr().(*net.TCPAddr)
	host := address.IP.String()
	if name, err := os.Hostname(); err == nil && address.IP.IsUnspecified() {
		host = name
	}
	return net.JoinHostPort(cmp.Or(n.settings.AdvertisedHost, host), strconv.Itoa(cmp.Or(n.settings.AdvertisedPort, address.Port)))
}
