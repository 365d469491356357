package task_test

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/internal/plan"
	"github.com/connectd-io/connectd/internal/task"
)

var exactly = guarantee(plan.ExactlyOnce)

func TestAmbiguousCommitIsReadBack(t *testing.T) {
	r := newRig(t)
	var failed atomic.Bool
	r.dest.inject(faults{afterCommit: func() error {
		if failed.Swap(true) {
			return nil
		}
		return errDown
	}})
	r.send(row(0, ""), row(1, "refuse"), "{", row(3, ""))
	r.awaitCounts(r.start(exactly), task.Counts{Written: 2, DeadLettered: 2})
	r.equal("rows", r.dest.contents(), []string{row(0, ""), row(3, "")})
	r.equal("letters", values(r.await(r.dlq(), 2)), []string{row(1, "refuse"), "{"})
}

// The state below is format 1, which every later version must go on reading.
func TestBelowTheStoredOffsetOnlyStoredOutcomesCount(t *testing.T) {
	r := newRig(t)
	r.send("{", row(1, ""), row(2, "fatal"), row(3, ""))
	r.dest.checkpoints[checkpointKey{r.name, 0}] = connect.Checkpoint{Topic: r.name, Next: 3, State: []byte(`{"format":1,"rejections":[
		{"offset":1,"failure":{"class":"api","stage":"TASK_PUT","component":"PostgresSink","java_class":"org.apache.kafka.connect.sink.SinkTask",
		"type":"constraint_violation","code":"23502","message":"a null","trace":"a null","time":"2026-01-02T03:04:05Z","attempts":1,"reported":true}}]}`)}
	r.awaitCounts(r.start(exactly, obey, props{"errors.tolerance": "none"}), task.Counts{Written: 3, DeadLettered: 1})
	r.equal("rows", r.dest.contents(), rows(3, 4))
	letter := r.await(r.dlq(), 1)[0]
	r.equal("letter", []string{string(letter.Value), header(letter, "code"), header(letter, "timestamp")},
		[]string{row(1, ""), "23502", "2026-01-02T03:04:05.000Z"})
}

func TestCheckpointThatCannotBeTrustedStopsTheTask(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		name     string
		stored   connect.Checkpoint
		mentions []string
	}{
		{"a standby was promoted", connect.Checkpoint{Next: 1}, []string{"committed offset 3", "has offset 1"}},
		{"another database", connect.Checkpoint{Next: -1}, []string{"committed offset 3", "has no offset"}},
		{"another topic", connect.Checkpoint{Next: 9, State: []byte(`{"format":1,"topic_id":"00ff"}`)}, []string{"made anew"}},
		{"a later format", connect.Checkpoint{Next: 3, State: []byte(`{"format":2}`)}, []string{"format 2"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := newRig(t)
			r.send(rows(0, 3)...)
			running := r.start(exactly)
			r.awaitCommitted(3)
			stop(running)
			tt.stored.Topic = r.name
			r.dest.checkpoints[checkpointKey{r.name, 0}] = tt.stored
			r.send(row(3, ""))
			r.awaitFailure(r.start(exactly), tt.mentions...)
			r.equal("rows", r.dest.contents(), rows(0, 3))
		})
	}
}

func TestGuaranteeCanBeChangedBothWays(t *testing.T) {
	r := newRig(t)
	for i, g := range []string{plan.ExactlyOnce, plan.AtLeastOnce, plan.ExactlyOnce} {
		r.send(row(i, ""))
		running := r.start(guarantee(g))
		r.awaitCounts(running, task.Counts{Written: 1})
		stop(running)
	}
	r.equal("rows", r.dest.contents(), rows(0, 3))
}

func TestOffsetChangesReachTheStore(t *testing.T) {
	r := newRig(t)
	config := r.config(exactly)
	run := func(written int64) {
		running := r.start(exactly)
		r.awaitCounts(running, task.Counts{Written: written})
		stop(running)
	}
	r.send(rows(0, 3)...)
	run(3)
	if err := task.AlterSinkOffsets(t.Context(), r.env, config, []task.SinkOffset{{Topic: r.name, Next: 2}}); err != nil {
		t.Fatal(err)
	}
	offsets, err := task.SinkOffsets(t.Context(), r.env, config)
	r.equal("offsets", []string{fmt.Sprint(offsets, err)}, []string{fmt.Sprintf("[{%s 0 2}] <nil>", r.name)})
	run(1)
	if err := task.ResetSinkOffsets(t.Context(), r.env, config); err != nil {
		t.Fatal(err)
	}
	run(3)
	r.equal("rows", r.dest.contents(), slices.Concat(rows(0, 3), rows(2, 3), rows(0, 3)))
}
