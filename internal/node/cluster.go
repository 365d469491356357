package node

import "github.com/connectd-io/connectd/internal/store"

// A cluster says what falls to this worker, and nothing else in the package
// decides that. It is a cluster of one, whose worker leads and owns everything.
type cluster struct {
	workerID string // host:port
}

// leads reports whether this worker writes task configs and clears old statuses.
func (cluster) leads() bool { return true }

// owns reports whether this worker runs a connector or a task, and speaks for it.
func (cluster) owns(store.Subject) bool { return true }

// generation dates the statuses that this worker writes. Java workers do not
// replace a status of a later generation than theirs, so it stays low.
func (cluster) generation() int { return 0 }
