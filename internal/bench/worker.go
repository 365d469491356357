package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// An engine is a command that takes a worker's properties file as its last
// argument and serves Kafka Connect's REST API. Nothing else is asked of it.
type engine []string

const startTimeout = time.Minute

// A worker is one process of an engine.
type worker struct {
	url    string
	cmd    *exec.Cmd
	output bytes.Buffer // to be read once it has ended
}

func internalTopics(cluster string) []string {
	return []string{cluster + "_configs", cluster + "_offsets", cluster + "_status"}
}

// start returns a worker whose API is ready. Every setting that could change its speed has its default.
func (e engine) start(ctx context.Context, broker, cluster string) (*worker, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	free.Close()
	w := &worker{url: "http://" + free.Addr().String()}
	file, err := os.CreateTemp("", "bench-*.properties")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	topics := internalTopics(cluster)
	_, err = fmt.Fprintf(file, `bootstrap.servers=%s
group.id=%s
listeners=%s
config.storage.topic=%s
offset.storage.topic=%s
status.storage.topic=%s
config.storage.replication.factor=1
offset.storage.replication.factor=1
status.storage.replication.factor=1
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
value.converter.schemas.enable=false
`, broker, cluster, w.url, topics[0], topics[1], topics[2])
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, err
	}

	w.cmd = exec.Command(e[0], slices.Concat(e[1:], []string{file.Name()})...)
	w.cmd.Stdout, w.cmd.Stderr = &w.output, &w.output
	if err := w.cmd.Start(); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(50 * time.Millisecond) {
		err := w.call(ctx, http.MethodGet, "/health", nil)
		if err == nil {
			return w, nil
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return nil, w.stop(fmt.Errorf("the worker did not start: %w", err))
		}
	}
}

func (w *worker) call(ctx context.Context, method, path string, body []byte) error {
	req, err := http.NewRequestWithContext(ctx, method, w.url+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, answer)
	}
	return err
}

func (w *worker) create(ctx context.Context, connector string, config map[string]string) error {
	body, err := json.Marshal(config)
	if err == nil {
		err = w.call(ctx, http.MethodPut, "/connectors/"+connector+"/config", body)
	}
	return err
}

var peakLine = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMB asks /proc, because the peak that wait reports starts at that of the parent.
func (w *worker) peakMB() (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", w.cmd.Process.Pid))
	match := peakLine.FindSubmatch(status)
	if match == nil {
		return 0, errors.Join(errors.New("cannot read the worker's peak memory, which needs Linux"), err)
	}
	kibibytes, err := strconv.ParseFloat(string(match[1]), 64)
	return kibibytes * 1024 / 1e6, err
}

// stop ends the worker, and adds the end of its output to the run's failure, if there is one.
func (w *worker) stop(failure error) error {
	_ = w.cmd.Process.Signal(syscall.SIGTERM) // Wait tells if it had ended
	defer time.AfterFunc(cleanUpTimeout, func() { _ = w.cmd.Process.Kill() }).Stop()
	ended := w.cmd.Wait()
	if failure == nil {
		return nil
	}
	output := w.output.Bytes()
	return fmt.Errorf("%w\nthe end of the worker's output:\n%s", errors.Join(failure, ended), output[max(0, len(output)-4000):])
}

func (w *worker) cpuSeconds() float64 {
	return (w.cmd.ProcessState.UserTime() + w.cmd.ProcessState.SystemTime()).Seconds()
}
