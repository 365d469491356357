package node

import (
	"cmp"
	"time"

	"github.com/connectd-io/connectd/internal/retry"
	"github.com/connectd-io/connectd/internal/store"
	"github.com/connectd-io/connectd/rest"
)

// Kafka Connect's states.
const (
	unassigned = "UNASSIGNED"
	running    = "RUNNING"
	paused     = "PAUSED"
	stopped    = "STOPPED"
	failed     = "FAILED"
	restarting = "RESTARTING"
)

var (
	states  = map[store.Target]string{store.Started: running, store.Paused: paused, store.Stopped: stopped}
	targets = map[string]store.Target{running: store.Started, paused: store.Paused, stopped: store.Stopped}
)

// describe gives the status of what runs here from the tasks themselves, so
// that it stays true while Kafka is away, and that of the rest from the topic.
func (n *Node) describe(c store.Connector) rest.Connector {
	s, view := n.supervisors.find(c.Name), n.cluster.View()
	described := rest.Connector{Name: c.Name, Type: n.roleOf(c), Config: c.Config, Status: rest.Status{State: unassigned}}
	if s != nil {
		described.Status = s.connectorStatus(c)
	}
	described.Status.WorkerID = view.Leader
	for id, config := range c.Tasks {
		status := rest.Status{State: unassigned}
		stored, _ := n.store.Statuses.Status(store.Subject{Connector: c.Name, Task: id})
		switch {
		case n.cluster.owns(c.Name, id):
			if s != nil {
				status = s.taskStatus(c, id)
			}
			status.WorkerID = n.cluster.workerID
		case stored.WorkerID != n.cluster.workerID && view.Has(stored.WorkerID):
			status = rest.Status{State: stored.State, WorkerID: stored.WorkerID, Trace: stored.Trace, Activity: stored.Activity, Detail: stored.Detail, Since: stored.Since}
		default:
			status.WorkerID = cmp.Or(stored.WorkerID, view.Leader) // it has left, or given the task up
		}
		described.Tasks = append(described.Tasks, rest.Task{Config: config, Status: status})
	}
	return described
}

func (n *Node) describeAll() []rest.Connector {
	var all []rest.Connector
	for _, name := range n.store.Configs.Names() {
		if c, exists := n.store.Configs.Connector(name); exists {
			all = append(all, n.describe(c))
		}
	}
	return all
}

func (n *Node) roleOf(c store.Connector) string {
	if plugin, found := n.catalog.Find(c.Config["connector.class"], "sink", "source"); found {
		return plugin.Role()
	}
	return "unknown"
}

func (s *supervisor) connectorStatus(c store.Connector) rest.Status {
	stopping := c.Target == store.Stopped && !s.atRest(c)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.unfenced != nil && !c.Fenced() && !retry.IsTransient(s.unfenced):
		return rest.Status{State: failed, Trace: s.node.redactor(c.Name).Redact(s.unfenced.Error())}
	case stopping:
		return rest.Status{State: running} // STOPPED promises that the offsets are final
	case c.Target == store.Stopped:
	case s.split.err != nil && s.split.revision == c.ConfigRevision:
		return rest.Status{State: failed, Trace: s.split.err.Error()}
	case s.split.err != nil, s.split.revision == 0:
		return rest.Status{State: unassigned}
	}
	return rest.Status{State: states[c.Target]}
}

// taskStatus never shows the state of a task that a write has outdated.
func (s *supervisor) taskStatus(c store.Connector, id int) rest.Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.runners[id]
	switch {
	case r == nil && s.split.err != nil && s.split.revision == c.ConfigRevision:
		// The cause may be this worker's alone, and others hear only of its tasks.
		return rest.Status{State: failed, Trace: s.split.err.Error()}
	case r == nil:
		return rest.Status{State: unassigned}
	case r.outdated(c):
		return rest.Status{State: restarting}
	}
	t := s.node.shownStatus(r.task)
	status := rest.Status{State: t.State, Trace: t.Trace, Activity: t.Activity, Detail: t.Detail}
	if !t.Since.IsZero() {
		status.Since = t.Since.UTC().Format(time.RFC3339)
	}
	return status
}
