package node

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/connectd-io/connectd/internal/store"
)

const rootLogger = "root"

// levels has Java's names.
var levels = map[string]slog.Level{
	"ALL": slog.LevelDebug - 8, "TRACE": slog.LevelDebug - 4, "DEBUG": slog.LevelDebug, "INFO": slog.LevelInfo,
	"WARN": slog.LevelWarn, "ERROR": slog.LevelError, "FATAL": slog.LevelError + 4, "OFF": slog.LevelError + 8,
}

type logLevel struct {
	level *slog.LevelVar

	mu       sync.Mutex
	changed  time.Time
	followed store.Revision // the latest request to the cluster that was seen
}

func newLogLevel(level *slog.LevelVar) *logLevel {
	return &logLevel{level: cmp.Or(level, new(slog.LevelVar))}
}

// skip passes over a request from before the worker started.
func (l *logLevel) skip(request store.LogLevel) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.followed = request.Revision
}

func (l *logLevel) follow(request store.LogLevel) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if level, known := levels[request.Level]; known && request.Revision > l.followed {
		l.level.Set(level)
		l.changed, l.followed = time.Now(), request.Revision
	}
}

func (a api) LogLevel() (string, time.Time) {
	l := a.level
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, level := range levels {
		if level == l.level.Level() {
			return name, l.changed
		}
	}
	return l.level.Level().String(), l.changed
}

func (a api) SetLogLevel(ctx context.Context, name string, wholeCluster bool) error {
	level, known := levels[name]
	if !known {
		return refusal(http.StatusNotFound, "Invalid log level %q; use TRACE, DEBUG, INFO, WARN, ERROR, FATAL or OFF", name)
	}
	l := a.level
	if wholeCluster {
		ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
		defer cancel()
		err := a.store.Configs.RequestLogLevel(ctx, rootLogger, name)
		l.follow(a.store.Configs.LogLevel(rootLogger))
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.level.Set(level)
	l.changed = time.Now()
	return nil
}
