package node

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/internal/retry"
	"github.com/connectd-io/connectd/internal/store"
)

var errNotStopped = errors.New("the connector is not stopped")

// whileStopped runs do once a stopped connector's tasks have ended on every
// worker, and keeps a resume from starting any here until it returns.
func (s *supervisor) whileStopped(ctx context.Context, do func(store.Connector) error) error {
	if err := s.awaitRest(ctx); err != nil {
		return err
	}
	if err := s.busy.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("wait for the connector's tasks to stop: %w", err)
	}
	defer s.busy.Release(1)
	c, exists := s.node.store.Configs.Connector(s.name)
	if !exists || c.Target != store.Stopped || !s.atRest(c) {
		return errNotStopped
	}
	if err := do(c); err != nil {
		return err
	}
	if err := s.node.store.Configs.CatchUp(ctx); err != nil {
		return err
	}
	if now, _ := s.node.store.Configs.Connector(s.name); now.TasksRevision != c.TasksRevision && s.node.cluster.hasPeers() {
		return refusal(http.StatusConflict, "Connector %s was resumed during the change, and a task may have started from the old offsets; stop it and repeat the request", s.name)
	}
	return nil
}

var (
	awaitPeers  = retry.Policy{Timeout: -1, MaxDelay: 200 * time.Millisecond}
	errStopping = connect.Transient(errors.New("the connector's tasks have not all stopped yet"))
)

func (s *supervisor) awaitRest(ctx context.Context) error {
	return awaitPeers.Do(ctx, func() error {
		switch c, _ := s.node.store.Configs.Connector(s.name); {
		case c.Target != store.Stopped || s.life.Err() != nil:
			return errNotStopped
		case !s.node.cluster.View().Live || !s.atRest(c):
			return errStopping
		}
		return nil
	}, nil)
}

// atRest reports whether no task of a stopped connector can commit any more.
func (s *supervisor) atRest(c store.Connector) bool {
	return len(s.runnerList()) == 0 && s.node.cluster.drained(c) && (c.Fenced() || c.Fencing.Tasks == 0)
}
