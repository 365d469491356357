package main

import (
	"context"
	"fmt"
	"io"

	"github.com/connectd-io/connectd/connect"
)

type printer struct {
	Field string `key:"field" required:"true" doc:"The field to print."`
	out   io.Writer
}

func printSink(out io.Writer) connect.Plugin {
	p := connect.SinkPlugin("PrintSink", func(_ context.Context, p printer, _ connect.Task) (connect.Sink, error) {
		p.out = out
		return p, nil
	})
	p.Doc, p.CannotDryRun = "Prints one field of each record.", true
	return p
}

func (p printer) Write(_ context.Context, batch *connect.Batch) error {
	return batch.Each(func(r *connect.Record) error {
		v, ok := r.Value.Field(p.Field)
		if !ok {
			return connect.BadRecordf("the record has no field %q", p.Field) // a dead letter
		}
		_, err := fmt.Fprintf(p.out, "%q\n", v)
		return connect.Transient(err) // retried, with offsets held
	})
}

func (printer) Close() error { return nil }
