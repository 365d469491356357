package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/internal/dlq"
)

const (
	summaryScenario = "dlq/summary"
	summaryTarget   = 3 // times a plain read
	summaryTargetMB = 250
)

// A summaryRun is one run of that scenario, in seconds.
type summaryRun struct{ plain, first, later, peakMB float64 }

// measureSummary times a plain read of a full DLQ topic, a new worker's first
// summary of it, and a second one after 1% more letters.
func measureSummary(ctx context.Context, l *lab, e engine, letters int) (r summaryRun, err error) {
	name := newName()
	input, topic := name+"_in", name+"_dlq"
	defer func() { err = errors.Join(err, l.deleteTopics(append(internalTopics(name), input, topic)...)) }()
	if err := errors.Join(l.createTopic(ctx, input), l.createTopic(ctx, topic), l.addLetters(ctx, name, 0, letters)); err != nil {
		return r, err
	}
	// The first read leaves the topic in the page cache for both that are timed.
	for range 2 {
		if r.plain, err = seconds(func() error { return l.readPlainly(ctx, topic, letters) }); err != nil {
			return r, err
		}
	}
	w, err := e.start(ctx, l.broker, name)
	if err != nil {
		return r, err
	}
	defer func() { err = w.stop(err) }()
	err = w.create(ctx, name, map[string]string{
		"connector.class": "KafkaSink", "topics": input, "kafka.topic": name + "_out", "errors.deadletterqueue.topic.name": topic,
	})
	if err != nil {
		return r, err
	}
	if r.first, err = seconds(func() error { return w.summarize(ctx, name, letters) }); err != nil {
		return r, err
	}
	more := letters + letters/100
	if err := l.addLetters(ctx, name, letters, more); err != nil {
		return r, err
	}
	if r.later, err = seconds(func() error { return w.summarize(ctx, name, more) }); err == nil {
		r.peakMB, err = w.peakMB()
	}
	return r, err
}

func seconds(work func() error) (float64, error) {
	start := time.Now()
	err := work()
	return time.Since(start).Seconds(), err
}

// addLetters writes orders as a PostgreSQL sink's letters, of four causes.
func (l *lab) addLetters(ctx context.Context, connector string, from, to int) error {
	produced := kgo.AbortingFirstErrPromise(l.kafka)
	for id := from; id < to && ctx.Err() == nil; id++ {
		r := &kgo.Record{Topic: connector + "_dlq", Key: []byte(strconv.Itoa(id)), Value: dataset{}.value(id)}
		field := []string{"status", "qty", "amount", "email"}[id%4]
		message := fmt.Sprintf("write to public.orders: column %q: the value is null (SQLSTATE 23502)", field)
		for _, h := range [][2]string{
			{"topic", connector + "_in"}, {"partition", strconv.Itoa(id % partitions)}, {"offset", strconv.Itoa(id / partitions)},
			{"connector.name", connector}, {"task.id", "0"}, {"stage", string(connect.StagePut)}, {"class.name", "org.apache.kafka.connect.sink.SinkTask"},
			{"exception.class.name", "org.apache.kafka.connect.errors.DataException"}, {"exception.message", message}, {"exception.stacktrace", message},
			{"failure.class", "api"}, {"error.type", string(connect.ErrorConstraint)}, {"code", "23502"}, {"field", field},
			{"timestamp", time.Now().UTC().Format("2006-01-02T15:04:05.000Z")}, {"attempts", "1"},
		} {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: "__connect.errors." + h[0], Value: []byte(h[1])})
		}
		l.kafka.Produce(ctx, r, produced.Promise())
	}
	return errors.Join(produced.Err(), ctx.Err())
}

// readPlainly counts a topic's records with franz-go's consumer and its defaults.
func (l *lab) readPlainly(ctx context.Context, topic string, records int) error {
	reader, err := kgo.NewClient(kgo.SeedBrokers(l.broker), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer reader.Close()
	for records > 0 && err == nil {
		fetches := reader.PollFetches(ctx)
		records, err = records-fetches.NumRecords(), fetches.Err()
	}
	return err
}

func (w *worker) summarize(ctx context.Context, connector string, want int) error {
	for {
		var s dlq.Summary
		switch err := w.get(ctx, "/connectors/"+connector+"/dlq", &s); {
		case err != nil:
			return err
		case s.Unread > 0:
		case s.Counts.Open != want:
			return fmt.Errorf("the summary has %d open letters, not %d", s.Counts.Open, want)
		default:
			return nil
		}
	}
}

func reportSummaries(out io.Writer, runs []summaryRun) error {
	of := func(figure func(summaryRun) float64) (values []float64) {
		for _, r := range runs {
			values = append(values, figure(r))
		}
		slices.Sort(values)
		return values
	}
	verdict := map[bool]string{true: "meets", false: "MISSES"}
	plain, first := median(of(func(r summaryRun) float64 { return r.plain })), median(of(func(r summaryRun) float64 { return r.first }))
	peak := slices.Max(of(func(r summaryRun) float64 { return r.peakMB }))
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "scenario\tplain read s\tfirst s\tratio\tafter 1% more, s\tpeak MB")
	fmt.Fprintf(table, "%s\t%.2f\t%.2f\t%.2f (%s %d)\t%.2f\t%.0f (%s %d)\n", summaryScenario, plain, first,
		first/plain, verdict[first <= summaryTarget*plain], summaryTarget,
		median(of(func(r summaryRun) float64 { return r.later })), peak, verdict[peak < summaryTargetMB], summaryTargetMB)
	return table.Flush()
}
