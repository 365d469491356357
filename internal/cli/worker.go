package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/internal/node"
)

func workerCommand(plugins []connect.Plugin) *cobra.Command {
	var logs logFlags
	cmd := &cobra.Command{
		Use:   "worker [WORKER_FILE [CONNECTOR_FILE...]]",
		Short: "Run a worker",
		Long: `Run a worker until SIGINT or SIGTERM, and create or update the given connectors.

CONNECT_* variables override the worker file, or stand in for it:
CONNECT_BOOTSTRAP_SERVERS sets bootstrap.servers.`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				paths = []string{""}
			}
			props, workerErr := readWorker(paths[0])
			connectors, connectorErr := readConnectors(paths[1:])
			log, level, logErr := logs.logger(cmd)
			if err := errors.Join(workerErr, connectorErr, logErr); err != nil {
				return err
			}
			if len(props) == 0 {
				return usageError(cmd, errors.New("the worker has no settings; give it a worker file or CONNECT_* variables, or try 'connectd dev'"))
			}
			config := node.Config{Props: props, Plugins: plugins, Log: log, LogLevel: level, Version: Version()}
			return Serve(cmd.Context(), config, connectors, func(context.Context, string) error { return nil })
		},
	}
	logs.addTo(cmd)
	return cmd
}

// Serve runs a worker until ctx ends or a task shuts it down. Once the
// connectors are applied it calls started with the worker's URL; an error from
// either step shuts the worker down too.
func Serve(ctx context.Context, config node.Config, connectors []map[string]string, started func(ctx context.Context, url string) error) error {
	worker, err := node.Start(ctx, config)
	if err != nil {
		return unlessEnded(ctx, err)
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	result := make(chan error, 1)
	go func() {
		defer stop()
		result <- worker.Run(running)
	}()
	begin := func() error {
		for _, connector := range connectors {
			if err := worker.Apply(running, connector["name"], connector); err != nil {
				return fmt.Errorf("apply connector %q: %w", connector["name"], err)
			}
		}
		return started(running, worker.URL())
	}
	if err := unlessEnded(running, begin()); err != nil {
		stop()
		return errors.Join(err, <-result)
	}
	return <-result
}

// unlessEnded drops the error of a step that a shutdown cut short.
func unlessEnded(ctx context.Context, err error) error {
	select {
	case <-ctx.Done():
		return nil
	default:
		return err
	}
}
