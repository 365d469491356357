package file

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connect/connecttest"
)

// A testFile is a path in an allowed directory of its own.
type testFile struct {
	*testing.T
	path   string
	config map[string]string
}

func newFile(t *testing.T) testFile {
	dir := t.TempDir()
	path := filepath.Join(dir, "lines.txt")
	return testFile{t, path, map[string]string{"file": path, "file.allowed.paths": dir, "topic": "lines"}}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f testFile) save(text string) { must(f.T, os.WriteFile(f.path, []byte(text), 0o600)) }

func (f testFile) add(text string) {
	out, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(f.T, err)
	defer out.Close()
	_, err = out.WriteString(text)
	must(f.T, err)
}

func (f testFile) text() string {
	data, err := os.ReadFile(f.path)
	must(f.T, err)
	return string(data)
}

func (f testFile) want(text string) {
	f.Helper()
	if got := f.text(); got != text {
		f.Errorf("the file holds %.200q, want %.200q", got, text)
	}
}

func number(t *testing.T, text string) int {
	n, err := strconv.Atoi(text)
	must(t, err)
	return n
}

func TestSinkConforms(t *testing.T) {
	t.Run("text", func(t *testing.T) { sinkConforms(t, "text", nil) })
	t.Run("json", func(t *testing.T) {
		sinkConforms(t, "json", func(int) connect.Record { return connect.Record{Value: connect.String("\xff")} })
	})
}

func sinkConforms(t *testing.T, format string, bad func(id int) connect.Record) {
	connecttest.Sink(t, Sink(), func(t *testing.T) connecttest.Destination {
		f := newFile(t)
		f.config["format"] = format
		return connecttest.Destination{
			Config: f.config,
			Bad:    bad,
			Good:   func(id int) connect.Record { return connect.Record{Value: connect.Int64(int64(id))} },
			Written: func() (ids []int) {
				for line := range strings.Lines(f.text()) {
					ids = append(ids, number(t, strings.TrimSuffix(line, "\n")))
				}
				return ids
			},
		}
	})
}

func TestSourceConforms(t *testing.T) {
	connecttest.Source(t, Source(), func(t *testing.T) connecttest.Origin {
		f := newFile(t)
		return connecttest.Origin{
			Config: f.config,
			Add:    func(id int) { f.add(fmt.Sprintf("é%d\r\n", id)) },
			ID:     func(r connect.Record) int { return number(t, strings.TrimPrefix(r.Value.Text(), "é")) },
		}
	})
}

func TestOnlyAllowedPathsOpen(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, dir := range []string{"in/sub", "in-not", "out"} {
		must(t, os.MkdirAll(dir, 0o700))
	}
	private := testFile{T: t, path: "out/private"}
	private.save("private\n")
	absolute, err := filepath.Abs(private.path)
	must(t, err)
	for link, target := range map[string]string{
		"in/to-file": "../out/private", "in/to-dir": "../out", "in/to-new": "../out/new", "in/absolute": absolute, "in/to-sub": "sub",
	} {
		must(t, os.Symlink(target, link))
	}
	must(t, syscall.Mkfifo("in/pipe", 0o600))

	for _, tt := range []struct{ name, allowed, file, want string }{
		{"a file inside", "in", "in/a", ""},
		{"the second directory", "in-not, in/", "in/sub/../b", ""},
		{"a link that stays inside", "in", "in/to-sub/c", ""},
		{"the working directory", ".", "d", ""},
		{"nothing allowed", "", "in/a", "list directories in file.allowed.paths"},
		{"dots", "in", "in/../out/private", "outside the directories"},
		{"an absolute path", "in", absolute, "outside the directories"},
		{"a sibling with the same prefix", "in", "in-not/a", "outside the directories"},
		{"a link to a file", "in", "in/to-file", "escapes"},
		{"a link to a directory", "in", "in/to-dir/private", "escapes"},
		{"a link to a new file", "in", "in/to-new", "escapes"},
		{"an absolute link", "in", "in/absolute", "escapes"},
		{"a directory", "in", "in/sub", "in/sub"},
		{"a named pipe", "in", "in/pipe", "not a regular file"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			config := map[string]string{"file": tt.file, "file.allowed.paths": tt.allowed, "topic": "t"}
			_, sinkErr := connect.Open[connect.Sink](t.Context(), Sink(), config, connect.Task{})
			source, sourceErr := connect.Open[connect.Source](t.Context(), Source(), config, connect.Task{})
			if sourceErr == nil {
				defer source.Close()
				_, sourceErr = source.Poll(t.Context())
			}
			for _, err := range []error{sinkErr, sourceErr} {
				if (err == nil) != (tt.want == "") || err != nil && !strings.Contains(err.Error(), tt.want) {
					t.Errorf("error = %v, want %q", err, tt.want)
				}
			}
			for _, p := range []connect.Plugin{Sink(), Source()} {
				if problems := append(p.Validate(config), p.Check(t.Context(), config)...); (len(problems) == 0) != (tt.want == "") {
					t.Errorf("problems of %s = %v, want %q", p.Name, problems, tt.want)
				}
			}
		})
	}
	private.want("private\n")
	if entries, _ := os.ReadDir("out"); len(entries) != 1 {
		t.Errorf("the forbidden directory holds %v", entries)
	}
}

func TestFailureKinds(t *testing.T) {
	for errno, want := range map[syscall.Errno]connect.ErrorKind{
		syscall.ENOSPC: connect.KindTransient,
		syscall.EROFS:  connect.KindTransient,
		syscall.EACCES: connect.KindFatal,
		syscall.ENOENT: connect.KindFatal,
	} {
		err := location{File: "a"}.failure(&os.PathError{Op: "write", Path: "a", Err: errno})
		if got := connect.Classify(err).Kind; got != want {
			t.Errorf("kind of %v = %v, want %v", err, got, want)
		}
	}
}
