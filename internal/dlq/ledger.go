package dlq

import (
	"cmp"
	"maps"
	"slices"
	"time"
	"unique"
)

// A ledger is what one connector's events add up to.
type ledger struct {
	marks  map[uint64]mark
	edited map[uint64]change
	jobs   []*job
	keys   map[string]string // the job of each event

	lastNumber int // of an order
}

func newLedger() *ledger {
	return &ledger{marks: map[uint64]mark{}, edited: map[uint64]change{}, keys: map[string]string{}}
}

// A mark is what the last job made of a letter.
type mark struct {
	finding  unique.Handle[finding]
	failures int32
}

type finding struct {
	verdict
	job string
}

var closing = map[outcome]string{applied: stateReplayed, filtered: stateReplayed, superseded: stateSuperseded, discarded: stateDiscarded}

func (l *ledger) apply(e *event) {
	if l.has(e.Key) {
		return
	}
	l.keys[e.Key] = e.Job
	j := l.job(e.Job)
	switch {
	case e.Order != nil && (e.Order.Number > l.lastNumber || e.Order.Number == 0 && l.running() == nil):
		l.jobs, l.lastNumber = append(l.jobs, newJob(e)), max(l.lastNumber, e.Order.Number)
	case e.Receipt != nil:
		// A letter that was written stays so, whatever became of its job.
		for _, g := range e.Receipt.Groups {
			l.mark(e.Job, g)
		}
		if j != nil {
			j.count(e.Receipt, e.Time)
		}
	case e.End != nil && j != nil && j.State == jobRunning:
		j.finish(e.End.State)
		j.Error, j.Updated = e.End.Why, e.Time
	}
}

func (l *ledger) has(key string) bool {
	_, known := l.keys[key]
	return known
}

// keptJobs is how many of a connector's latest jobs stay, whatever they did.
const keptJobs = 100

// spentKeys returns the events of the older jobs from which no letter has its mark.
func (l *ledger) spentKeys() (keys []string) {
	if len(l.jobs) <= keptJobs {
		return nil
	}
	kept := map[string]bool{}
	for _, j := range l.jobs[len(l.jobs)-keptJobs:] {
		kept[j.ID] = true
	}
	for _, m := range l.marks {
		kept[m.finding.Value().job] = true
	}
	for key, job := range l.keys {
		if !kept[job] {
			keys = append(keys, key)
		}
	}
	return keys
}

// forget applies a tombstone.
func (l *ledger) forget(key string) {
	if id, known := l.keys[key]; known {
		delete(l.keys, key)
		l.jobs = slices.DeleteFunc(l.jobs, func(j *job) bool { return j.ID == id })
	}
}

func (l *ledger) mark(job string, g group) {
	found := unique.Make(finding{g.verdict, job})
	for _, id := range g.Marks {
		m, known := l.marks[id]
		if known && closing[m.finding.Value().Outcome] != "" && g.Outcome != applied {
			continue
		}
		if g.Outcome == failed && g.Failures == 0 { // the receipt has no total
			m.failures++
		}
		l.marks[id] = mark{found, max(m.failures, g.Failures)}
	}
	maps.Copy(l.edited, g.Edited)
}

func (l *ledger) job(id string) *job {
	for _, j := range slices.Backward(l.jobs) {
		if j.ID == id {
			return j
		}
	}
	return nil
}

func (l *ledger) running() *job {
	if n := len(l.jobs); n > 0 && l.jobs[n-1].State == jobRunning {
		return l.jobs[n-1]
	}
	return nil
}

// The states of a job.
const (
	jobRunning  = "running"
	jobDone     = "done"
	jobCanceled = "canceled"
	jobFailed   = "failed"
)

type job struct {
	Job
	order  *order // nil once it has ended, since it may hold payloads
	shares []progress
}

type progress struct {
	counted map[int]bool // receipts, by number
	next    int          // the next receipt's number
	letters int
	done    bool
}

func newJob(e *event) *job {
	o := e.Order
	j := &job{order: o, shares: make([]progress, len(o.Shares)), Job: Job{
		ID: e.Job, Action: o.Action, State: jobRunning, DryRun: o.DryRun, Force: o.Force,
		Selection: o.Selection, User: o.User, Reason: o.Reason, Created: e.Time, Updated: e.Time,
	}}
	for i, s := range o.Shares {
		j.Total, j.shares[i].counted = j.Total+s.Letters, map[int]bool{}
	}
	if len(o.Shares) == 0 {
		j.finish(jobDone)
	}
	return j
}

func (j *job) finish(state string) { j.State, j.order = state, nil }

func (j *job) count(r *receipt, at time.Time) {
	if r.Share < 0 || r.Share >= len(j.shares) || j.shares[r.Share].counted[r.Number] {
		return
	}
	p := &j.shares[r.Share]
	p.counted[r.Number], p.next, p.done = true, max(p.next, r.Number+1), p.done || r.Last
	j.Updated, j.Unchecked = at, cmp.Or(j.Unchecked, r.Unchecked)
	for _, g := range r.Groups {
		p.letters, j.Done = p.letters+g.Count, j.Done+g.Count
		switch c := &j.Counts; g.Outcome {
		case applied:
			c.Applied += g.Count
		case superseded:
			c.Superseded += g.Count
		case filtered:
			c.Filtered += g.Count
		case discarded:
			c.Discarded += g.Count
		case failed:
			c.Failed, j.Failures = c.Failed+g.Count, addReason(j.Failures, Reason{g.Cause, g.Count, g.Note, g.Example})
		case unknown:
			c.Unknown, j.Unknowns = c.Unknown+g.Count, addReason(j.Unknowns, Reason{g.Cause, g.Count, g.Note, g.Example})
		}
	}
	if j.State == jobRunning && !slices.ContainsFunc(j.shares, func(p progress) bool { return !p.done }) {
		j.finish(jobDone)
	}
}

const maxReasons = 50

func addReason(reasons []Reason, r Reason) []Reason {
	switch i := slices.IndexFunc(reasons, func(known Reason) bool { return known.Cause == r.Cause }); {
	case i >= 0:
		reasons[i].Count += r.Count
	case len(reasons) < maxReasons:
		reasons = append(reasons, r)
	}
	return reasons
}

// ranked returns a copy, the most frequent first, and never nil.
func ranked(reasons []Reason) []Reason {
	reasons = append([]Reason{}, reasons...)
	slices.SortStableFunc(reasons, func(a, b Reason) int { return cmp.Compare(b.Count, a.Count) })
	return reasons
}

func (j *job) describe() Job {
	described := j.Job
	described.Failures, described.Unknowns = ranked(j.Failures), ranked(j.Unknowns)
	return described
}
