package testenv

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// StartRestartableKafka starts a private broker that keeps its transactions
// whole when it is halted, crashed or frozen in mid-commit. It has so many
// further listeners, each of which can be reached only through its proxy.
//
// Kafka 4.4 drops a transaction's marker for a partition that has no leader, so
// a sole broker must never lose its partitions while it runs. This one has no
// controlled shutdown and no session that can end, and its controller, a process
// apart, takes the partitions from it only while it is down.
func StartRestartableKafka(tb testing.TB, listeners int) (*Server, []*Proxy) {
	tb.Helper()
	port, controllerPort := FreePort(tb), FreePort(tb)
	bound, protocols := "PLAINTEXT://"+loopback(port), "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"
	advertised := bound
	var proxies []*Proxy
	for i := range listeners {
		behind := loopback(FreePort(tb))
		proxies = append(proxies, NewProxy(tb, behind))
		bound += fmt.Sprintf(",PROXIED%d://%s", i, behind)
		advertised += fmt.Sprintf(",PROXIED%d://%s", i, proxies[i].Addr)
		protocols += fmt.Sprintf(",PROXIED%d:PLAINTEXT", i)
	}
	cluster := "CONNECTD_KAFKA_CLUSTER=" + strconv.Itoa(port)
	settings := "CONNECTD_KAFKA_SETTINGS=controller.quorum.voters=2@" + loopback(controllerPort) + "\n"
	controller := newServer(tb, "kafka", controllerPort, cluster, settings+`
process.roles=controller
node.id=2
broker.session.timeout.ms=86400000
listeners=CONTROLLER://`+loopback(controllerPort))
	broker := newServer(tb, "kafka", port, cluster, settings+fmt.Sprintf(`
process.roles=broker
controlled.shutdown.enable=false
broker.heartbeat.interval.ms=500
listeners=%s
advertised.listeners=%s
listener.security.protocol.map=%s`, bound, advertised, protocols))

	started := make(chan error)
	go func() { started <- controller.run("start") }()
	if err := errors.Join(broker.run("start"), <-started); err != nil {
		tb.Fatal(err)
	}
	broker.Addr = loopback(port)
	broker.beforeRestart = func() { unregisterBroker(tb, loopback(controllerPort)) }
	return broker, proxies
}

// unregisterBroker keeps the next broker from starting as the leader that the
// last one was, only to be deposed when it registers.
func unregisterBroker(tb testing.TB, controller string) {
	tb.Helper()
	withClient(tb, controller, "unregister the broker", func(ctx context.Context, client *kgo.Client) error {
		request := kmsg.NewPtrUnregisterBrokerRequest()
		request.BrokerID = 1
		response, err := request.RequestWith(ctx, client.SeedBrokers()[0])
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.ErrorCode)
	})
}
