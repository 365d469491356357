package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

const runMainVariable = "CONNECTD_TEST_RUN_MAIN"

// TestMain lets the test binary stand in for connectd.
func TestMain(m *testing.M) {
	if os.Getenv(runMainVariable) != "" {
		main()
	}
	os.Exit(m.Run())
}

func connectd(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), runMainVariable+"=1")
	return cmd
}

func TestASignalEndsTheDemoCleanly(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			cmd := connectd(t, "dev", "--demo", "--listen", "127.0.0.1:0", "--kafka-listen", "127.0.0.1:0")
			var stderr strings.Builder
			cmd.Stderr = &stderr
			stdout, err := cmd.StdoutPipe()
			if err != nil {
				t.Fatal(err)
			}
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			for lines := bufio.NewScanner(stdout); lines.Scan() && !strings.HasPrefix(lines.Text(), "Running."); {
				t.Log(lines.Text())
			}
			if err := cmd.Process.Signal(signal); err != nil {
				t.Error(err)
			}
			after, _ := io.ReadAll(stdout)
			if err := cmd.Wait(); err != nil || stderr.Len()+len(after) > 0 {
				t.Errorf("ended with %v, printing %q and logging %q; want exit code 0 and silence", err, after, &stderr)
			}
		})
	}
}

func TestAnErrorExitsNonZero(t *testing.T) {
	cmd := connectd(t, "worker", "absent.properties")
	output, _ := cmd.CombinedOutput()
	const want = "connectd: absent.properties: no such file or directory\n"
	if code := cmd.ProcessState.ExitCode(); code != 1 || string(output) != want {
		t.Errorf("exit code %d with %q, want 1 with %q", code, output, want)
	}
}
