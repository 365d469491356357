package task

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/internal/kafka"
	"github.com/connectd-io/connectd/internal/retry"
)

// An errorSink is a connector that takes dead letters, outside any transaction.
// It has no reporter of its own, so it cannot recurse. probe and flush do nothing on nil.
type errorSink struct {
	*session
	opened connect.Sink
}

func (e *errorSink) at() site {
	return siteOf(connect.StageReport, e.plan.ErrorSink, "error_sink_write")
}

// probe shows a bad config at the start. An outage holds nothing up until there is a letter.
func (e *errorSink) probe() *connect.TaskError {
	if e == nil {
		return nil
	}
	if err := e.call(e.active, e.at(), min(quiet, e.plan.CallTimeout), e.connect); err != nil && !retry.IsTransient(err) {
		return e.fault(e.at(), fmt.Errorf("open the error sink: %w", err))
	}
	return nil
}

func (e *errorSink) connect(ctx context.Context) (err error) {
	if e.opened == nil {
		handle := e.handle()
		handle.Log, handle.OpenKafka = e.log.With("sink", "errors"), e.openKafka
		e.opened, err = connect.Open[connect.Sink](ctx, e.plan.ErrorSink.Plugin, e.plan.ErrorSink.Props, handle)
	}
	return err
}

func (e *errorSink) Write(ctx context.Context, batch *connect.Batch) error {
	defer e.env.Metrics.ObserveStage("error_sink_write", time.Now())
	if err := e.connect(ctx); err != nil {
		return err
	}
	return e.opened.Write(ctx, batch)
}

func (e *errorSink) Close() error {
	if e.opened == nil {
		return nil
	}
	return e.opened.Close()
}

var errOutwaited = errors.New("the error sink was out for so long that the epoch's transaction may have expired")

// flush retries in place under either guarantee, since the transaction has no part in it.
func (e *errorSink) flush() *connect.TaskError {
	if e == nil {
		return nil
	}
	start := time.Now()
	err := e.retry(e.running, e.at(), e.plan.Retry(), func() error { return e.call(e.alive, e.at(), e.plan.CallTimeout, e.reporter.FlushSink) })
	if err != nil {
		e.countError(e.at(), err)
		if retry.IsTransient(err) && e.running.Err() == nil {
			err = &connect.Error{Type: connect.Classify(err).Type, Err: err} // or the task would be rebuilt
		}
		return e.blame(connect.StageReport, nil, err)
	}
	if e.producer.InTransaction() && time.Since(start) > e.plan.ProducerClient.TransactionTimeout/2 {
		return e.fault(e.at(), connect.Transient(errOutwaited))
	}
	return nil
}

func (e *errorSink) openKafka(client map[string]string) (connect.Sink, error) {
	c, err := openCodec(e.active, e.plan.ErrorSinkOutput, "encode")
	if err != nil {
		return nil, err
	}
	o, clientID := &output{codec: c, input: e.plan}, e.clientID("error-sink")
	o.ensureTopic = func(ctx context.Context, name string) error {
		return e.ensureLetterTopic(ctx, o.producer.Settings(), o.producer.Settings(), kafka.Topic{Name: name, Partitions: -1})
	}
	if len(client) > 0 {
		return o, o.connectTo(e.env.Catalog, client, clientID)
	}
	o.producer, o.ownsProducer = kafka.NewProducer(e.plan.ProducerClient.Named(clientID), e.watch), true
	return o, nil
}
