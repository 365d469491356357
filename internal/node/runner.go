package node

import (
	"context"
	"sync"
	"time"

	"github.com/connectd-io/connectd/internal/secret"
	"github.com/connectd-io/connectd/internal/store"
	"github.com/connectd-io/connectd/internal/task"
)

// A runner is a task that was started, and what it was started for.
type runner struct {
	id       int
	task     *task.Task
	revision store.Revision // of its config
	secrets  secret.Digest
	stopped  sync.Once

	// Its supervisor's mutex guards these.
	answered store.Restarts // the requests that it has heeded or is exempt from
	doomed   bool           // it is stopping, or was asked to restart
}

// outdated reports whether the runner must give way, to another or to none.
func (r *runner) outdated(c store.Connector) bool {
	return r.doomed || r.revision != c.TasksRevision ||
		c.Restarts.AllTasks > r.answered.AllTasks || c.Restarts.OneTask[r.id] > r.answered.OneTask[r.id] ||
		c.Restarts.FailedTasks > r.answered.FailedTasks && r.task.Status().State == failed
}

// stopRunners returns when all have stopped, or were forced to after timeout.
// One that is stopping already keeps its earlier deadline.
func stopRunners(runners []*runner, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	var stopping sync.WaitGroup
	for _, r := range runners {
		stopping.Go(func() { r.stopped.Do(func() { r.task.Stop(ctx) }) })
	}
	stopping.Wait()
}
