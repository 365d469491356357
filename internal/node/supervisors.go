package node

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/connectd-io/connectd/internal/task"
)

// supervisors has one supervisor for each connector that exists or still has tasks.
type supervisors struct {
	node   *Node
	starts atomic.Int64 // of tasks

	mu     sync.Mutex
	byName map[string]*supervisor
}

func newSupervisors(n *Node) *supervisors {
	return &supervisors{node: n, byName: map[string]*supervisor{}}
}

// of returns a connector's supervisor, which it starts if there is none.
func (all *supervisors) of(name string) *supervisor {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byName[name] == nil {
		all.byName[name] = startSupervisor(all.node, name)
	}
	return all.byName[name]
}

// find returns a connector's supervisor, or nil.
func (all *supervisors) find(name string) *supervisor {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byName[name]
}

func (all *supervisors) list() []*supervisor {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.Collect(maps.Values(all.byName))
}

func (all *supervisors) wakeAll() {
	for _, name := range all.node.store.Configs.Names() {
		all.of(name)
	}
	for _, s := range all.list() {
		s.wake.signal()
	}
}

// rest follows a pass over all connectors. A burst of changes so shares a few
// passes, where one for each would cost the square of their number.
func (all *supervisors) rest(ctx context.Context) {
	select {
	case <-time.After(min(time.Duration(len(all.list()))*time.Millisecond, 250*time.Millisecond)):
	case <-ctx.Done():
	}
}

// retire ends a supervisor that has no tasks, unless its connector exists.
// Looking under the lock means that a connector created meanwhile gets a new one.
func (all *supervisors) retire(s *supervisor) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if _, exists := all.node.store.Configs.Connector(s.name); !exists && all.byName[s.name] == s {
		delete(all.byName, s.name)
		s.end()
	}
}

// stopAll stops every task at once. The node's life has ended, so none starts.
func (all *supervisors) stopAll() {
	var runners []*runner
	for _, s := range all.list() {
		runners = append(runners, s.runnerList()...)
	}
	stopRunners(runners, all.node.settings.StopTimeout)
}

// taskStatuses describes the tasks in this process, in order.
func (all *supervisors) taskStatuses() []task.Status {
	var statuses []task.Status
	for _, s := range all.list() {
		for _, r := range s.runnerList() {
			statuses = append(statuses, all.node.shownStatus(r.task))
		}
	}
	slices.SortFunc(statuses, compareStatuses)
	return statuses
}

func compareStatuses(a, b task.Status) int {
	return cmp.Or(cmp.Compare(a.Connector, b.Connector), cmp.Compare(a.Task, b.Task))
}
