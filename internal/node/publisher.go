package node

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/connectd-io/connectd/internal/store"
	"github.com/connectd-io/connectd/internal/task"
	"github.com/connectd-io/connectd/rest"
)

// A publisher makes the status topic match what this worker runs.
type publisher struct {
	node *Node
	wake wakeup

	mu   sync.Mutex
	uses map[store.TopicUse]bool // not stored yet
}

func newPublisher(n *Node) *publisher {
	return &publisher{node: n, wake: newWakeup(), uses: map[store.TopicUse]bool{}}
}

func (p *publisher) run() {
	p.wake.repeat(p.node.life, p.node.log, "Cannot update the status topic yet", func(ctx context.Context) error {
		defer p.node.supervisors.rest(ctx)
		ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
		defer cancel()
		return p.publish(ctx, p.statuses())
	})
}

// signOff says that nothing runs here any more.
func (p *publisher) signOff() {
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	statuses := p.statuses()
	for subject, status := range statuses {
		statuses[subject] = store.Status{State: unassigned, WorkerID: status.WorkerID}
	}
	if err := p.publish(ctx, statuses); err != nil {
		p.node.log.Warn("The status topic may still show this worker's tasks as running", "error", err)
	}
}

// statuses leaves the generation at zero: Java workers do not replace a status
// of a later generation than theirs.
func (p *publisher) statuses() map[store.Subject]store.Status {
	statuses, view := map[store.Subject]store.Status{}, p.node.cluster.View()
	add := func(name string, id int, s rest.Status) {
		status := store.Status{State: s.State, Trace: s.Trace, WorkerID: s.WorkerID}
		if len(view.Workers) > 1 {
			status.Activity, status.Since = s.Activity, s.Since
			status.Detail, _, _ = strings.Cut(s.Detail, "; no progress for ") // or each second would write a record
		}
		statuses[store.Subject{Connector: name, Task: id}] = status
	}
	for _, c := range p.node.describeAll() {
		if view.Leads {
			add(c.Name, store.WholeConnector, c.Status)
		}
		for id, t := range c.Tasks {
			if view.Live && p.node.cluster.owns(c.Name, id) {
				add(c.Name, id, t.Status)
			}
		}
	}
	return statuses
}

func (p *publisher) publish(ctx context.Context, statuses map[store.Subject]store.Status) error {
	p.mu.Lock()
	uses := slices.Collect(maps.Keys(p.uses))
	p.mu.Unlock()
	if err := p.node.store.Statuses.Publish(ctx, statuses, uses); err != nil {
		return err
	}
	p.mu.Lock()
	for _, use := range uses {
		delete(p.uses, use)
	}
	p.mu.Unlock()

	if !p.node.cluster.leads() {
		return nil
	}
	exists := func(s store.Subject) bool {
		c, exists := p.node.store.Configs.Connector(s.Connector)
		return exists && s.Task < len(c.Tasks)
	}
	// Another worker may have a status for what this one has yet to read of.
	catchUp := sync.OnceValue(func() error { return p.node.store.Configs.CatchUp(ctx) })
	return p.node.store.Statuses.Prune(ctx, func(s store.Subject) bool { return exists(s) || catchUp() != nil || exists(s) })
}

func (p *publisher) topicUsed(id task.ID, topic string) {
	use := store.TopicUse{Subject: store.Subject{Connector: id.Connector, Task: id.Task}, Topic: p.node.redactor(id.Connector).Redact(topic)}
	if !p.node.settings.TrackTopics || p.node.store.Statuses.Holds(use) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.uses[use] = true
	p.wake.signal()
}
