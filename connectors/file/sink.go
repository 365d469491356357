package file

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/connectd-io/connectd/connect"
)

// Sink returns the connector that appends each record's value to a file, as a line.
func Sink() connect.Plugin {
	p := connect.SinkPlugin("FileSink", openSink)
	p.Aliases = []string{"org.apache.kafka.connect.file.FileStreamSinkConnector"}
	p.Doc = "Appends each record's value to a file, as a line of text."
	p.AppendsOnly = true
	return p
}

type sinkConfig struct{ location }

func (c sinkConfig) Check(context.Context) []connect.Problem {
	root, name, err := c.openRoot()
	if err != nil {
		return c.problems(err)
	}
	defer root.Close()
	f, err := openRegular(root, name, os.O_RDWR)
	if err == nil {
		f.Close()
	} else if errors.Is(err, fs.ErrNotExist) {
		_, err = root.Stat(filepath.Dir(name))
	}
	return c.problems(err)
}

// A sink opens its file for each batch, so it follows a rotation and shares the
// file with other tasks.
type sink struct {
	location
	lines []byte
}

func openSink(ctx context.Context, c sinkConfig, _ connect.Task) (connect.Sink, error) {
	s := &sink{location: c.location}
	// Appending nothing shows a bad path at once, and mends what a crash left.
	if err := s.append(ctx, nil); err != nil {
		return nil, s.failure(err)
	}
	return s, nil
}

func (s *sink) Write(ctx context.Context, batch *connect.Batch) error {
	if batch.DryRun || len(batch.Records) == 0 {
		return nil // every value has a text form, so a dry run has nothing to find
	}
	s.lines = s.lines[:0]
	for i := range batch.Records {
		s.lines = append(append(s.lines, batch.Records[i].Value.String()...), '\n')
	}
	return s.failure(s.append(ctx, s.lines))
}

func (s *sink) Close() error { return nil }
