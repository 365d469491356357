package node

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/connectd-io/connectd/internal/cluster"
	"github.com/connectd-io/connectd/internal/store"
	"github.com/connectd-io/connectd/internal/task"
)

// A membership says what falls to this worker, and nothing else in the package
// decides that. Tasks are shared out; the leader speaks for connectors.
type membership struct {
	*cluster.Member
	workerID string // host:port
}

// newMembership needs the listeners, whose address no other process on this host can have.
func newMembership(n *Node) membership {
	s, id := n.settings, n.advertised()
	hostname, _ := os.Hostname()
	return membership{workerID: id, Member: cluster.New(cluster.Config{
		Kafka: n.catalog.Kafka(), Group: s.Group, Log: n.log,
		Self:           cluster.Peer{ID: id, URL: n.scheme() + "://" + id},
		Instance:       fmt.Sprintf("%s/%s/%s", hostname, n.listeners[0].Addr(), id),
		SessionTimeout: s.SessionTimeout, HeartbeatInterval: s.HeartbeatInterval, RebalanceTimeout: s.RebalanceTimeout,
		Delay: s.RebalanceDelay,
	}, host{n})}
}

// leads reports whether this worker writes task configs, fences old tasks and clears old statuses.
func (m membership) leads() bool { return m.View().Leads }

func (m membership) hasPeers() bool { return len(m.View().Workers) > 1 }

func (m membership) owns(connector string, id int) bool {
	return m.Owns(cluster.Task{Connector: connector, ID: id})
}

func (m membership) lease(id task.ID) (context.Context, <-chan struct{}) {
	return m.Lease(cluster.Task{Connector: id.Connector, ID: id.Task})
}

// drained reports whether no worker still runs a task of a connector that has none.
func (m membership) drained(c store.Connector) bool {
	return m.Drained(c.Name, int64(c.TasksRevision))
}

// join waits for the worker's first share of the tasks.
func (n *Node) join(ctx context.Context) error {
	joining, cancel := context.WithCancelCause(n.life)
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { cancel(ctx.Err()) })()
	return n.cluster.Join(joining)
}

// refreshTimeout bounds the wait for other workers' writes. Past it, a request is answered from memory.
const refreshTimeout = time.Second

// refresh lets a client behind a load balancer read what it wrote to another worker.
func (n *Node) refresh() { n.catchUp(n.store.Configs.CatchUp, n.store.Statuses.CatchUp) }

func (n *Node) catchUp(topics ...func(context.Context) error) {
	if !n.cluster.hasPeers() || n.reach().Outage != "" {
		return
	}
	ctx, cancel := context.WithTimeout(n.life, refreshTimeout)
	defer cancel()
	var reading sync.WaitGroup
	for _, read := range topics {
		reading.Go(func() { _ = read(ctx) }) // watchKafka tells of an outage
	}
	reading.Wait()
}

// host is a node as its membership sees it: a [cluster.Host].
type host struct{ *Node }

func (h host) CatchUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	if h.store.Configs.Settle(ctx) == nil {
		_ = h.store.Statuses.CatchUp(ctx) // watchKafka tells of an outage
	}
}

func (h host) Work() cluster.Work {
	counts, revision := h.store.Configs.TaskCounts()
	work := cluster.Work{Revision: int64(revision)}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		// Any other name could not pass between workers unchanged.
		for id := 0; id < counts[name] && utf8.ValidString(name); id++ {
			work.Tasks = append(work.Tasks, cluster.Task{Connector: name, ID: id})
		}
	}
	return work
}

func (h host) LastOn(t cluster.Task) string {
	status, _ := h.store.Statuses.Status(store.Subject{Connector: t.Connector, Task: t.ID})
	return status.WorkerID
}

func (h host) Running() (tasks []cluster.Task) {
	for _, s := range h.supervisors.list() {
		for _, r := range s.runnerList() {
			tasks = append(tasks, cluster.Task{Connector: s.name, ID: r.id})
		}
	}
	return tasks
}

func (h host) Reassigned() { h.reassigned.signal() }

func (h host) Refused(err error) { h.end(err) }
