package worker_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connect/worker"
	"github.com/connectd-io/connectd/connectors/postgres"
)

// A connectd binary with a choice of connectors.
func ExampleMain() {
	worker.Main(postgres.Sink())
}

// A program that embeds a worker, and leaves it when a task fails.
func ExampleRun() {
	broker := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"))
	defer broker.Close()

	type ledgerConfig struct {
		Book string `key:"book" required:"true" doc:"The book to write to."`
	}
	ledger := connect.SinkPlugin("LedgerSink", func(_ context.Context, c ledgerConfig, _ connect.Task) (connect.Sink, error) {
		return nil, fmt.Errorf("the book %s is closed", c.Book)
	})

	err := worker.Run(context.Background(), worker.Config{
		Properties: map[string]string{
			"bootstrap.servers": broker.ListenAddrs()[0],
			"group.id":          "billing",
			"listeners":         "http://127.0.0.1:0",
		},
		Plugins:    []connect.Plugin{ledger},
		Connectors: []map[string]string{{"name": "ledger", "connector.class": "LedgerSink", "topics": "orders", "book": "sales"}},
		Logger:     slog.New(slog.DiscardHandler),
		Uncaught:   func(*connect.TaskError) worker.Action { return worker.ShutdownWorker },
	})
	failure, ok := errors.AsType[*connect.TaskError](err)
	if !ok {
		log.Panic(err)
	}
	fmt.Println(failure.Connector, "failed at", failure.Stage)
	// Output: ledger failed at TASK_START
}
