// Package connecttest is the conformance suite for connectors. It calls a plugin
// as the runtime does, and checks what the runtime relies on to lose no record.
//
// A connector's test calls [Sink] or [Source] with a function that prepares the
// other system. That function runs anew for each check, which is a subtest.
// Records are told apart by an id, a whole number from 1.
package connecttest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"regexp"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/connectd-io/connectd/connect"
)

// patience bounds each call and each wait. Only a failing check spends it.
const patience = 30 * time.Second

// A check is one rule, tried on a trial of type T.
type check[T any] struct {
	name string
	run  func(T)
}

// A trial is one check's use of a plugin.
type trial struct {
	testing.TB
	plugin   connect.Plugin
	config   map[string]string
	task     connect.Task
	patience time.Duration
}

func newTrial(tb testing.TB, plugin connect.Plugin, config map[string]string, task connect.Task) trial {
	if task.Connector == "" {
		task.Connector = "conformance-" + strings.ToLower(rand.Text())
	}
	return trial{TB: tb, plugin: plugin, config: config, task: task, patience: patience}
}

// call runs f under a deadline that ends with it, as the runtime does.
func (t trial) call(f func(context.Context) error) error {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), t.patience)
	defer cancel()
	return t.await(ctx, f)
}

func (t trial) callCanceled(f func(context.Context) error) error {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	return t.await(ctx, f)
}

func (t trial) await(ctx context.Context, f func(context.Context) error) error {
	t.Helper()
	done := make(chan error, 1)
	go func() { done <- f(ctx) }()
	select {
	case err := <-done:
		return err
	case <-time.After(2 * t.patience):
		t.Fatalf("a call went on after its context ended")
		return nil
	}
}

func (t trial) must(what string, f func(context.Context) error) {
	t.Helper()
	if err := t.call(f); err != nil {
		t.Fatalf("%s: %v", what, err)
	}
}

func tryOpen[T io.Closer](t trial) (opened T, err error) {
	t.Helper()
	err = t.call(func(ctx context.Context) (err error) {
		opened, err = connect.Open[T](ctx, t.plugin, t.config, t.task)
		return err
	})
	return opened, err
}

// open returns the plugin and a function that closes it, which the end of the
// check calls if nothing has.
func open[T io.Closer](t trial) (T, func()) {
	t.Helper()
	opened, err := tryOpen[T](t)
	if err != nil {
		t.Fatalf("open: %v", err)
	}
	closeOnce := sync.OnceFunc(func() {
		if err := opened.Close(); err != nil {
			t.Errorf("Close: %v", err)
		}
	})
	t.Cleanup(closeOnce)
	return opened, closeOnce
}

var secretName = regexp.MustCompile(`(?i)(password|passphrase|secret|token|(private|api)[._]?key)$`)

func (t trial) describesItself() {
	if t.plugin.Name == "" || t.plugin.Doc == "" {
		t.Errorf("the plugin needs a Name and a Doc")
	}
	for _, key := range t.plugin.Keys() {
		if key.Doc == "" {
			t.Errorf("the key %s has no doc tag", key.Name)
		}
		if key.Type == "STRING" && secretName.MatchString(key.Name) {
			t.Errorf("the key %s looks like a secret; make its field a connect.Secret", key.Name)
		}
	}
}

func (t trial) acceptsItsConfig() {
	problems := t.plugin.Validate(t.config)
	t.must("Check", func(ctx context.Context) error {
		problems = append(problems, t.plugin.Check(ctx, t.config)...)
		return nil
	})
	for _, p := range problems {
		if !p.Warning {
			t.Errorf("a working config is refused: %s", p)
		}
	}
	for _, most := range []int{1, 3} {
		if n := len(t.plugin.Split(t.config, most)); n < 1 || n > most {
			t.Errorf("Split(%d) gives %d tasks", most, n)
		}
	}
}

// hidesSecrets puts a wrong value in each secret key, since failures are where
// secrets leak. use opens the plugin and calls it once.
func (t trial) hidesSecrets(use func(trial) error) {
	const canary = "c4n4ry" // with a space around it, it can name no host
	for _, key := range t.plugin.Keys() {
		if key.Type != "PASSWORD" {
			continue
		}
		var said transcript
		wrong := t
		wrong.config = map[string]string{}
		maps.Copy(wrong.config, t.config)
		wrong.config[key.Name] = "wrong " + canary + " value"
		wrong.task.Log = slog.New(slog.NewTextHandler(&said, &slog.HandlerOptions{Level: slog.LevelDebug}))
		wrong.task.Monitor = &said

		fmt.Fprintln(&said, t.plugin.Validate(wrong.config), use(wrong))
		t.must("Check", func(ctx context.Context) error {
			fmt.Fprintln(&said, t.plugin.Check(ctx, wrong.config))
			return nil
		})
		if text := said.String(); strings.Contains(text, canary) {
			t.Errorf("the value of %s shows in an error, a log or a note:\n%s", key.Name, text)
		}
	}
}

// A transcript collects all that a plugin tells operators.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func (s *transcript) Count(event string)           { fmt.Fprintln(s, event) }
func (s *transcript) Gauge(name string, _ float64) { fmt.Fprintln(s, name) }
func (s *transcript) Note(subject, text string)    { fmt.Fprintln(s, subject, text) }

// leavesNoGoroutine finds those that use started by the profiler label they
// inherit, so parallel tests and in-process servers are never blamed.
func (t trial) leavesNoGoroutine(use func(trial) error) {
	label := rand.Text()
	pprof.Do(t.Context(), pprof.Labels("connecttest", label), func(context.Context) {
		if err := use(t); err != nil {
			t.Fatalf("open, use and Close: %v", err)
		}
	})
	for deadline := time.Now().Add(t.patience); ; time.Sleep(10 * time.Millisecond) {
		var profile, left strings.Builder
		if err := pprof.Lookup("goroutine").WriteTo(&profile, 1); err != nil {
			t.Fatalf("list goroutines: %v", err)
		}
		for stack := range strings.SplitSeq(profile.String(), "\n\n") {
			if strings.Contains(stack, label) {
				fmt.Fprintln(&left, stack)
			}
		}
		if left.Len() == 0 {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("goroutines outlive Close:\n%s", &left)
		}
	}
}

// useOnce opens the plugin, calls f and closes it.
func useOnce[T io.Closer](t trial, f func(context.Context, T) error) error {
	opened, err := tryOpen[T](t)
	if err != nil {
		return err
	}
	return errors.Join(t.call(func(ctx context.Context) error { return f(ctx, opened) }), opened.Close())
}

func idsUpTo(last int) []int {
	ids := make([]int, last)
	for i := range ids {
		ids[i] = i + 1
	}
	return ids
}
