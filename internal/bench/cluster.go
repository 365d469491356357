package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"
)

const (
	clusterSize    = 3
	sessionTimeout = 10 * time.Second // the default, which the workers keep
)

// A drill is something that happens to a new cluster, and how long that takes.
type drill struct {
	name       string
	connectors int
	target     time.Duration
	signal     syscall.Signal // for the leader once all has settled; with none, the settling is timed
}

var drills = []drill{
	{"cluster/clean-stop", 12, 2 * time.Second, syscall.SIGTERM},
	{"cluster/crash", 12, sessionTimeout + 3*time.Second, syscall.SIGKILL},
	{"cluster/500-connectors", 500, 30 * time.Second, 0},
}

func (d drill) measure(ctx context.Context, l *lab, e engine) (_ time.Duration, err error) {
	name := newName()
	input, output := name+"_in", name+"_out"
	defer func() { err = errors.Join(err, l.deleteTopics(append(internalTopics(name), input, output)...)) }()
	if err := errors.Join(l.createTopic(ctx, input), l.createTopic(ctx, output)); err != nil {
		return 0, err
	}
	var workers []*worker
	for range clusterSize {
		w, startErr := e.start(ctx, l.broker, name)
		if startErr != nil {
			return 0, startErr
		}
		defer func() { err = w.stop(err) }()
		workers = append(workers, w)
	}

	start := time.Now()
	for i := range d.connectors {
		config := map[string]string{"connector.class": "KafkaSink", "topics": input, "kafka.topic": output}
		if err := workers[0].create(ctx, fmt.Sprint(name, "_", i), config); err != nil {
			return 0, err
		}
	}
	if err := awaitSettled(ctx, workers, d.connectors); err != nil || d.signal == 0 {
		return time.Since(start), err
	}
	var status struct {
		Connector struct {
			Worker string `json:"worker_id"`
		}
	}
	if err := workers[0].get(ctx, "/connectors/"+name+"_0/status", &status); err != nil {
		return 0, err
	}
	leader := slices.IndexFunc(workers, func(w *worker) bool { return strings.HasSuffix(w.url, "/"+status.Connector.Worker) })
	if leader < 0 {
		return 0, fmt.Errorf("the leader, %q, is none of the workers", status.Connector.Worker)
	}
	start = time.Now()
	if err := workers[leader].cmd.Process.Signal(d.signal); err != nil {
		return 0, err
	}
	err = awaitSettled(ctx, slices.Delete(workers, leader, leader+1), d.connectors)
	return time.Since(start), err
}

// awaitSettled returns once the workers have even shares of the tasks, and each task has all its partitions.
func awaitSettled(ctx context.Context, workers []*worker, tasks int) error {
	for start := time.Now(); ; time.Sleep(5 * watchInterval) {
		reading, shares := map[string]bool{}, []int{}
		for _, w := range workers {
			var local []struct {
				Connector, State, Trace string
				Positions               []struct{}
			}
			if err := w.get(ctx, "/debug/tasks", &local); err != nil {
				return err
			}
			for _, t := range local {
				if t.State == "FAILED" {
					return fmt.Errorf("a task failed: %s", t.Trace)
				}
				if t.State == "RUNNING" && len(t.Positions) == partitions {
					reading[t.Connector] = true
				}
			}
			shares = append(shares, len(local))
		}
		if len(reading) == tasks && slices.Max(shares)-slices.Min(shares) <= 1 {
			return nil
		}
		if time.Since(start) > stallTimeout {
			return fmt.Errorf("after %v, %d of %d tasks are reading, in shares of %v", stallTimeout, len(reading), tasks, shares)
		}
	}
}

func (w *worker) get(ctx context.Context, path string, result any) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, w.url+path, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("GET %s: %s", path, resp.Status)
	}
	return json.NewDecoder(resp.Body).Decode(result)
}

func reportDrills(out io.Writer, chosen []drill, times map[string][]float64) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "scenario\tseconds\tslowest\tfastest\ttarget")
	for _, d := range chosen {
		seconds, verdict := slices.Sorted(slices.Values(times[d.name])), "meets"
		if median(seconds) >= d.target.Seconds() {
			verdict = "MISSES"
		}
		fmt.Fprintf(table, "%s\t%.2f\t%.2f\t%.2f\t%s %v\n", d.name, median(seconds), slices.Max(seconds), slices.Min(seconds), verdict, d.target)
	}
	return table.Flush()
}
