// Package worker runs connectd with plugins of your own.
//
// [Main] is the whole connectd command, for a binary that differs only in its
// connectors. [Run] is one worker inside a program that does other things too.
// Both add the built-in converters, transforms and predicates, and no connector.
package worker

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connect/converter"
	"github.com/connectd-io/connectd/connect/transform"
	"github.com/connectd-io/connectd/internal/cli"
	"github.com/connectd-io/connectd/internal/node"
	"github.com/connectd-io/connectd/internal/task"
	"github.com/connectd-io/connectd/reporter"
)

// Main runs the command line in [os.Args], and exits. SIGINT or SIGTERM shuts a
// worker down gracefully, and a second one ends the process at once.
func Main(plugins ...connect.Plugin) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Execute(ctx, withBuiltins(plugins), os.Args[1:], os.Stdout, os.Stderr))
}

// An Action is what follows an error that ended a task.
type Action string

// The actions are the values of errors.uncaught.action.
const (
	FailTask       Action = "fail_task"       // the task is FAILED until an operator restarts it
	RestartTask    Action = "restart_task"    // it starts again from its last commit, within errors.restart.max
	ShutdownWorker Action = "shutdown_worker" // Run returns the error
)

// Config is a worker for [Run] to run. Only Properties is needed.
type Config struct {
	// Properties are the keys of a worker file. No variable overrides them.
	Properties map[string]string

	// Plugins are the worker's connectors, and any converters, transforms and
	// predicates beyond the built-in ones.
	Plugins []connect.Plugin

	// Connectors are configs to create or update at the start, each with its name.
	Connectors []map[string]string

	// Logger takes the worker's log. With nil it goes to standard error, at the
	// level set through /admin/loggers; that route does not affect a given Logger.
	Logger *slog.Logger

	// Started is called with the URL of the REST API once Connectors are applied.
	Started func(url string)

	// Uncaught is told of each error that ends a task, and says what follows. The
	// empty Action leaves that to the connector's errors.uncaught.action. Tasks
	// call it concurrently.
	Uncaught func(*connect.TaskError) Action

	// Handlers take the place of the policy fail, log or ignore for their class
	// of failure, in every connector.
	Handlers map[reporter.Class]reporter.Handler
}

// Run runs a worker until ctx ends, then commits what its tasks have settled and
// returns nil. It returns sooner when the worker cannot start, when one of
// Connectors is refused, or with a [*connect.TaskError] under [ShutdownWorker].
func Run(ctx context.Context, c Config) error {
	config := node.Config{
		Props:    c.Properties,
		Plugins:  withBuiltins(c.Plugins),
		Hooks:    task.Hooks{Handlers: c.Handlers},
		Log:      c.Logger,
		LogLevel: new(slog.LevelVar),
		Version:  cli.Version(),
	}
	if c.Logger == nil {
		config.Log = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: config.LogLevel}))
	}
	if c.Uncaught != nil {
		config.Hooks.Uncaught = func(err *connect.TaskError) task.Action { return task.Action(c.Uncaught(err)) }
	}
	return cli.Serve(ctx, config, c.Connectors, func(_ context.Context, url string) error {
		if c.Started != nil {
			c.Started(url)
		}
		return nil
	})
}

func withBuiltins(plugins []connect.Plugin) []connect.Plugin {
	return slices.Concat(plugins, converter.All(), transform.All())
}
