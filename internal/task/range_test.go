package task_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/connectd-io/connectd/internal/task"
)

// readThree leaves a stopped connector that has committed three rows.
func (r *rig) readThree(config ...props) {
	r.send(rows(0, 3)...)
	running := r.start(config...)
	r.awaitCounts(running, task.Counts{Written: 3})
	stop(running)
}

// The group's offset is past the end of the log when a broker lost its tail.
func TestOffsetPastTheEndOfTheLog(t *testing.T) {
	t.Parallel()
	overshoot := func(r *rig, config ...props) *task.Task {
		r.readThree(config...)
		if err := task.AlterSinkOffsets(r.Context(), r.env, r.config(config...), []task.SinkOffset{{Topic: r.name, Next: 10}}); err != nil {
			r.Fatal(err)
		}
		r.send(row(3, ""))
		return r.start(config...)
	}
	ended := func(s task.Status) bool { return s.State == "FAILED" || s.Counts.Written > 0 }
	t.Run("a transaction repeats nothing", func(t *testing.T) {
		r := newRig(t)
		r.mustMention("the trace", r.awaitStatus(overshoot(r, exactly, r.toKafka()), "an outcome", ended).Trace, "offset 10", "ends before")
		r.await(r.out(), 3)
	})
	t.Run("an offset store skips nothing", func(t *testing.T) {
		r := newRig(t)
		r.mustMention("the trace", r.awaitStatus(overshoot(r, exactly), "an outcome", ended).Trace, "offset 10", "ends before")
		r.awaitCommitted(10)
	})
	t.Run("at least once reads again and says so", func(t *testing.T) {
		r := newRig(t)
		running := overshoot(r)
		r.awaitCounts(running, task.Counts{Written: 4})
		r.mustMention("the detail", running.Status().Detail, "offset 10", "ends before")
	})
}

// With an epoch that is not the offset's, a consumer takes the log for truncated.
func TestOffsetThatIsSetNamesNoLeaderEpoch(t *testing.T) {
	r := newRig(t)
	r.send(rows(0, 3)...)
	if err := task.AlterSinkOffsets(t.Context(), r.env, r.config(), []task.SinkOffset{{Topic: r.name, Next: 2}}); err != nil {
		t.Fatal(err)
	}
	offsets, err := r.admin().FetchOffsets(t.Context(), "connect-"+r.name)
	if got, _ := offsets.Lookup(r.name, 0); err != nil || got.At != 2 || got.LeaderEpoch != -1 {
		t.Errorf("offset = %+v, %v; want 2 with leader epoch -1", got, err)
	}
}

func TestRecordsThatKafkaDeletedUnreadAreToldOf(t *testing.T) {
	r := newRig(t)
	r.readThree()
	r.send(rows(3, 8)...)
	var before kadm.Offsets
	before.AddOffset(r.name, 0, 6, -1)
	if deleted, err := r.admin().DeleteRecords(t.Context(), before); err != nil || deleted.Error() != nil {
		t.Fatal(err, deleted.Error())
	}
	if strings.Contains(r.logs.String(), "unread") {
		t.Errorf("a warning with no gap: %s", r.logs.String())
	}
	running := r.start()
	r.awaitCounts(running, task.Counts{Written: 2})
	r.mustMention("the detail", running.Status().Detail, "offsets 3 to 5", "unread")
	r.mustMention("the log", r.logs.String(), "offsets 3 to 5")
}

func TestLatestSkipsNothingThatCameAfterTheFirstStart(t *testing.T) {
	r := newRig(t)
	latest := props{"consumer.override.auto.offset.reset": "latest"}
	r.send(row(0, ""))
	running := r.start(exactly, latest)
	r.awaitStatus(running, "the partition", func(s task.Status) bool { return len(s.Positions) == 1 })
	stop(running)
	if got := r.committed(); got != 1 {
		t.Fatalf("stopped with %d committed, want the end of the log as the task found it", got)
	}
	r.send(row(1, ""))
	r.awaitCounts(r.start(exactly, latest), task.Counts{Written: 1})
	r.equal("rows", r.dest.contents(), rows(1, 2))
}
