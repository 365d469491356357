package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	watchInterval = 10 * time.Millisecond
	stallTimeout  = 2 * time.Minute
)

// A trial is a new worker that drains a full topic with one task.
type trial struct {
	engine      engine
	data        dataset
	guarantee   string
	destination func(context.Context, *lab) (destination, error)
}

func (t trial) measure(ctx context.Context, l *lab) (_ result, err error) {
	input, err := l.input(ctx, t.data)
	if err != nil {
		return result{}, fmt.Errorf("fill the input topic: %w", err)
	}
	to, err := t.destination(ctx, l)
	if err != nil {
		return result{}, err
	}
	name := newName()
	dlq := name + "_dlq"
	defer func() { err = errors.Join(err, to.remove(), l.deleteTopics(append(internalTopics(name), dlq)...)) }()
	config := map[string]string{
		"topics": input, "processing.guarantee": t.guarantee, "errors.tolerance": "all",
		"errors.deadletterqueue.topic.name": dlq, "errors.deadletterqueue.topic.replication.factor": "1",
		"errors.deadletterqueue.context.headers.enable": "true",
	}
	maps.Copy(config, to.config())

	w, err := t.engine.start(ctx, l.broker, name)
	if err != nil {
		return result{}, err
	}
	r, err := t.drain(ctx, l, w, name, config)
	if err = w.stop(err); err != nil {
		return result{}, err
	}
	r.cpuSeconds = w.cpuSeconds()

	if err := to.check(ctx, t.data); err != nil {
		return result{}, fmt.Errorf("in the destination: %w", err)
	}
	if err := l.checkTopic(ctx, dlq, t.data.tally(true)); err != nil {
		return result{}, fmt.Errorf("on the DLQ: %w", err)
	}
	return r, nil
}

// A commit is the sum of a connector's offsets, and when it was first seen.
type commit struct {
	records int64
	at      time.Duration // since the connector was created
}

// drain goes by committed offsets, which every engine has and which cover the dead letters too.
func (t trial) drain(ctx context.Context, l *lab, w *worker, connector string, config map[string]string) (r result, err error) {
	start := time.Now()
	if err := w.create(ctx, connector, config); err != nil {
		return r, err
	}
	var commits []commit
	var latest commit
	for ; latest.records < int64(t.data.records); time.Sleep(watchInterval) {
		offsets, err := l.admin.FetchOffsets(ctx, "connect-"+connector)
		if err != nil && !errors.Is(err, kerr.GroupIDNotFound) && !kerr.IsRetriable(err) {
			return r, err
		}
		now := commit{at: time.Since(start)}
		offsets.Each(func(o kadm.OffsetResponse) { now.records += max(0, o.At) })
		if now.records > latest.records {
			commits, latest = append(commits, now), now
		} else if now.at-latest.at > stallTimeout {
			return r, fmt.Errorf("no commit for %v, after %d records", stallTimeout, latest.records)
		}
	}
	r.steady, r.overall = steadyRate(commits), float64(latest.records)/latest.at.Seconds()
	r.peakMB, err = w.peakMB()
	return r, err
}

// steadyRate is the rate from the first commit to the last but one. Before them
// the task was starting, and after them it ran dry and waited for its interval.
func steadyRate(commits []commit) float64 {
	if len(commits) < 3 {
		return math.NaN()
	}
	first, last := commits[0], commits[len(commits)-2]
	return float64(last.records-first.records) / (last.at - first.at).Seconds()
}
