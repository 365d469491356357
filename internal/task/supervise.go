package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/internal/kafka"
	"github.com/connectd-io/connectd/internal/retry"
)

// An Action is what follows an error that ends a task.
type Action string

// The values of errors.uncaught.action.
const (
	FailTask       Action = "fail_task"
	RestartTask    Action = "restart_task"
	ShutdownWorker Action = "shutdown_worker"
)

// A recovery is what the end of a session calls for.
type recovery int

const (
	escalate        recovery = iota // ask errors.uncaught.action
	rebuild                         // an outage took the epoch, which is nobody's fault
	rebuildOnBudget                 // a commit was refused or fenced, and may do so again
)

func (s *session) recoveryFrom(err *connect.TaskError) recovery {
	if err == nil {
		return escalate
	}
	switch {
	case errors.Is(err, kafka.ErrLost):
		return rebuild
	case errors.Is(err, connect.ErrFenced):
		return rebuildOnBudget
	case !s.inDoubt || !s.plan.ExactlyOnce():
		return escalate
	case retry.IsTransient(err):
		// Even a commit that times out while brokers answer: it may be waiting for a coordinator, or for replicas.
		return rebuild
	case err.Stage == connect.StageCommit:
		return rebuildOnBudget
	}
	return escalate
}

// supervise runs sessions until the task stops or fails.
func (t *Task) supervise(props map[string]string) {
	err := guard(func() (err error) {
		t.plan, err = t.env.Catalog.Plan(props)
		return err
	})
	if err != nil {
		fault := t.fault(site{stage: connect.StageStart, component: "config", operation: "open"}, err)
		t.end(fault, t.consult(fault, FailTask))
		return
	}
	t.board.configure(t.plan)
	t.restarts = retry.Budget{Max: t.plan.RestartMax, Window: t.plan.RestartWindow}
	t.replays = retry.Budget{Max: t.plan.ReplaysMax, Window: t.plan.ReplaysWindow}
	t.writeDelay.Policy, t.startDelay.Policy = t.plan.Retry(), t.patient()
	for t.awaitResume() {
		lease := t.awaitLease()
		if lease == nil {
			continue
		}
		fault, how := newSession(lease, t).run()
		if lease.Err() != nil {
			t.metrics.Restarts.Inc()
			t.log.Warn("the task's epoch is thrown away; it starts again from the last commit if it is still this worker's", "error", errNoLease)
			continue
		}
		if t.running.Err() != nil {
			t.noteUncleanStop(fault)
			return
		}
		if fault == nil {
			continue
		}
		if !t.mayRestart(fault, how) {
			return
		}
		t.backOffBeforeRestart(fault)
	}
}

// awaitResume keeps a task that starts paused from opening anything. It
// returns false when the task stops.
func (t *Task) awaitResume() bool {
	for t.showPause() {
		t.board.resting()
		select {
		case <-t.pauseChanged:
		case <-t.running.Done():
			return false
		}
	}
	return t.running.Err() == nil
}

func (t *Task) showPause() (paused bool) {
	if t.paused.Load() {
		t.board.setState(statePaused, "")
		return true
	}
	t.board.setState(stateRunning, "")
	return false
}

// mayRestart ends the task unless it is to start again.
func (t *Task) mayRestart(fault *connect.TaskError, how recovery) bool {
	configured := Action(t.plan.UncaughtAction)
	switch {
	case how == rebuild:
		return true
	case how == rebuildOnBudget && configured != ShutdownWorker:
		if t.restarts.Spend(time.Now()) {
			return true
		}
		t.noteBudgetSpent(fault)
		t.end(fault, t.consult(fault, configured))
		return false
	}
	action := t.consult(fault, configured)
	if action == RestartTask {
		if t.restarts.Spend(time.Now()) {
			t.writeDelay.Reset()
			return true
		}
		t.noteBudgetSpent(fault)
	}
	t.end(fault, action)
	return false
}

func (t *Task) noteBudgetSpent(fault *connect.TaskError) {
	fault.Err = fmt.Errorf("%w; the task has used its errors.restart.max of %d within %s", fault.Err, t.restarts.Max, t.restarts.Window)
}

func (t *Task) consult(fault *connect.TaskError, configured Action) Action {
	var chosen Action
	if handler := t.env.Hooks.Uncaught; handler != nil {
		own := *fault // the handler may keep it
		if err := guard(func() error { chosen = handler(&own); return nil }); err != nil {
			t.log.Error("the uncaught handler failed", "error", err)
		}
	}
	return cmp.Or(chosen, configured)
}

func (t *Task) end(fault *connect.TaskError, action Action) {
	trace := fault.Error() + stackOf(fault)
	t.log.Error("task failed", "error", trace)
	t.board.setState(stateFailed, trace)
	if action == ShutdownWorker {
		t.env.Shutdown(fault)
	}
}

func (t *Task) noteUncleanStop(fault *connect.TaskError) {
	switch {
	case fault == nil, errors.Is(fault, context.Canceled):
	case retry.IsTransient(fault), errors.Is(fault, kafka.ErrLost):
		t.log.Info("the task stopped during an outage; what it had not committed will be read again", "error", fault.Error())
	default:
		t.log.Error("the task failed as it stopped", "error", fault.Error())
		t.consult(fault, FailTask)
	}
}

func (t *Task) backOffBeforeRestart(fault *connect.TaskError) {
	delay, _ := t.startDelay.Next(fault)
	t.metrics.Restarts.Inc()
	if retry.IsTransient(fault) {
		t.metrics.Retries.Inc()
	}
	t.log.Warn("Retryable failure took the epoch; backing off, then starting again from the last commit", "delay", delay, "error", fault.Error())
	t.board.rebuilding(fault, delay)
	select {
	case <-time.After(delay):
	case <-t.running.Done():
	}
}
