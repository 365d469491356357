package file

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/connectd-io/connectd/connect"
)

// idleWait is how long a poll that found nothing waits.
const idleWait = 100 * time.Millisecond

var lineSchema = &connect.Schema{Type: connect.TypeString}

// Source returns the connector that follows a file and makes a record of each line.
func Source() connect.Plugin {
	p := connect.SourcePlugin("FileSource", openSource)
	p.Aliases = []string{"org.apache.kafka.connect.file.FileStreamSourceConnector"}
	p.Doc = "Follows a text file, and makes a record of each line."
	return p
}

type sourceConfig struct {
	location
	Topic        string `key:"topic" required:"true" doc:"The topic to write to."`
	BatchSize    int    `key:"batch.size" default:"2000" min:"1" doc:"The most lines in one poll."`
	MaxLineBytes int    `key:"max.line.bytes" default:"16777216" min:"1" max:"1073741824" doc:"The longest line. A longer one stops the task, with its position held."`
}

func (c sourceConfig) Check(context.Context) []connect.Problem {
	f, err := c.openExisting(os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return []connect.Problem{{Key: "file", Message: "does not exist yet; the task will wait for it", Warning: true}}
	}
	if err == nil {
		f.Close()
	}
	return c.problems(err)
}

type source struct {
	sourceConfig
	task      connect.Task
	partition connect.Value
	tail      tail
}

func openSource(_ context.Context, c sourceConfig, task connect.Task) (connect.Source, error) {
	s := &source{
		sourceConfig: c,
		task:         task,
		partition:    connect.Struct(connect.Field{Name: "filename", Value: connect.String(c.File)}),
		tail:         tail{maxLine: c.MaxLineBytes},
	}
	if offset := task.Offset(s.partition); !offset.IsNull() {
		position, _ := offset.Field("position")
		if !position.Type().IsInt() || position.Int() < 0 {
			return nil, s.failure(errors.New(`its stored offset is not {"position":N} with a whole N of 0 or more; set or reset the connector's offsets`))
		}
		s.tail.position = position.Int()
	}
	return s, nil
}

func (s *source) Poll(ctx context.Context) ([]connect.Record, error) {
	if err := ctx.Err(); err != nil {
		return nil, connect.Transient(err)
	}
	lines, err := s.nextLines()
	if err != nil {
		return nil, s.failure(err)
	}
	if len(lines) == 0 {
		pause(ctx, idleWait)
	}
	now := time.Now()
	records := make([]connect.Record, len(lines))
	for i, l := range lines {
		offset := connect.Struct(connect.Field{Name: "position", Value: connect.Int64(l.next)})
		records[i] = connect.Record{
			Topic:     s.Topic,
			Timestamp: now,
			Value:     connect.String(l.text).WithSchema(lineSchema),
			Position:  connect.Position{Partition: s.partition, Offset: offset},
		}
	}
	return records, nil
}

func (s *source) nextLines() ([]line, error) {
	if s.tail.file == nil {
		f, err := s.openExisting(os.O_RDONLY)
		if errors.Is(err, fs.ErrNotExist) {
			s.task.Monitor.Note("file", "does not exist yet; waiting for it")
			s.tail.rewind() // whatever appears is another file than the position was in
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		s.task.Monitor.Note("file", "")
		s.tail.file = f
	}

	// Asked before the read, so that the read sees all that was written before the change.
	replaced, err := s.wasReplaced()
	if err != nil {
		return nil, err
	}
	lines, rest, err := s.tail.read(s.BatchSize)
	switch {
	case errors.Is(err, errRewritten):
		s.task.Log.Warn("The file no longer holds what was read from it; reading it from the start", "file", s.File, "position", s.tail.position)
		s.task.Monitor.Count("file_truncated")
		s.tail.rewind()
		return nil, nil
	case err != nil:
		s.tail.close() // the handle may be stale
		return nil, err
	case len(lines) == 0 && replaced:
		s.task.Log.Info("The file was replaced; following the new one", "file", s.File)
		s.task.Monitor.Count("file_rotated")
		s.tail.close()
		s.tail.rewind()
		if len(rest) > 0 { // the old file's last line will never be ended
			lines = []line{{text: string(rest), next: 0}}
		}
	}
	return lines, nil
}

// wasReplaced reports whether the path leads to another file, which has data.
// Until it has, the writer may still be at the old one.
func (s *source) wasReplaced() (bool, error) {
	f, err := s.openExisting(os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer f.Close()
	atPath, err := f.Stat()
	if err != nil {
		return false, err
	}
	held, err := s.tail.file.Stat()
	if err != nil {
		s.tail.close()
		return false, err
	}
	return !os.SameFile(atPath, held) && atPath.Size() > 0, nil
}

func (s *source) Close() error {
	s.tail.close()
	return nil
}
