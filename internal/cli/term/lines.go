package term

import (
	"bytes"
	"io"
)

// JSONLines returns a writer of JSON Lines that escapes as [Printer.JSON] does.
// It passes on whole lines only.
func JSONLines(out io.Writer) io.Writer { return &lineWriter{out: out} }

type lineWriter struct {
	out     io.Writer
	pending []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	end := bytes.LastIndexByte(p, '\n') + 1
	if end > 0 {
		if _, err := io.WriteString(w.out, escapeJSON(string(append(w.pending, p[:end]...)))); err != nil {
			return 0, err
		}
		w.pending = w.pending[:0]
	}
	w.pending = append(w.pending, p[end:]...)
	return len(p), nil
}
