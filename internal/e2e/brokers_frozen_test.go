//go:build heavy

package e2e

import (
	"syscall"
	"testing"

	"github.com/connectd-io/connectd/internal/testenv"
)

// A frozen broker is a host that vanished: nothing is refused, and nothing is answered.
func TestWorkersOutlastAFrozenBrokerInEachRole(t *testing.T) {
	kafka := testenv.StartKafkaCluster(t, 0)
	t.Setenv("CONNECTD_TEST_KAFKA", kafka.Addr)
	c := startOnEachBroker(t, kafka)
	group, sink := c.workers[0].props["group.id"], c.flows[0]
	for _, role := range []struct {
		name string
		find func() *testenv.Server
	}{
		{"the workers' coordinator", func() *testenv.Server { return kafka.GroupCoordinator(group) }},
		{"the sink's coordinator", func() *testenv.Server { return kafka.GroupCoordinator("connect-" + sink.name) }},
		{"a transaction's coordinator", func() *testenv.Server { return kafka.TransactionCoordinator(group + "-" + sink.name + "-0") }},
		{"the leader of the DLQ", func() *testenv.Server { return kafka.Leader(sink.dlq) }},
	} {
		broker := role.find()
		c.strike("the freeze of "+role.name, func() { broker.Signal(syscall.SIGSTOP) })
		broker.Signal(syscall.SIGCONT)
		kafka.AwaitInSync()
	}
	c.audit()
}
