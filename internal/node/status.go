package node

import (
	"time"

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
	s := n.supervisors.find(c.Name)
	statusOf := func(id int) rest.Status {
		subject := store.Subject{Connector: c.Name, Task: id}
		status := rest.Status{State: unassigned}
		switch {
		case !n.cluster.owns(subject):
			if stored, ok := n.store.Statuses.Status(subject); ok {
				status = rest.Status{State: stored.State, WorkerID: stored.WorkerID, Trace: stored.Trace}
			}
			return status
		case s != nil && id == store.WholeConnector:
			status = s.connectorStatus(c)
		case s != nil:
			status = s.taskStatus(c, id)
		}
		status.WorkerID = n.cluster.workerID
		return status
	}

	described := rest.Connector{Name: c.Name, Type: n.roleOf(c), Config: c.Config, Status: statusOf(store.WholeConnector)}
	for id, config := range c.Tasks {
		described.Tasks = append(described.Tasks, rest.Task{Config: config, Status: statusOf(id)})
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
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case c.Target == store.Stopped && len(s.runners) > 0:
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
	if r == nil {
		return rest.Status{State: unassigned}
	}
	if r.outdated(c) {
		return rest.Status{State: restarting}
	}
	t := r.task.Status()
	status := rest.Status{State: t.State, Trace: t.Trace, Activity: t.Activity, Detail: t.Detail}
	if !t.Since.IsZero() {
		status.Since = t.Since.UTC().Format(time.RFC3339)
	}
	return status
}
