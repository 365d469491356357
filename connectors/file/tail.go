package file

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

const (
	firstReadBytes = 256 << 10

	// recalledBytes is how much of what was read is compared at each read.
	recalledBytes = 1024

	byteOrderMark = "\uFEFF"
)

var errRewritten = errors.New("the file was truncated or rewritten")

type line struct {
	text string
	next int64 // where to resume after it
}

// A tail reads the whole lines of a growing file. LF, CRLF and CR end a line.
type tail struct {
	file     *os.File
	maxLine  int
	position int64
	recalled []byte // the bytes before position; none after a restart
	buffer   []byte
}

func (t *tail) rewind() { t.position, t.recalled = 0, nil }

func (t *tail) close() {
	if t.file != nil {
		t.file.Close()
		t.file = nil
	}
}

// read returns up to limit lines. With none, rest is the unended last line.
func (t *tail) read(limit int) (lines []line, rest []byte, err error) {
	behind := int(min(t.position, recalledBytes))
	origin := t.position - int64(behind)
	for size := firstReadBytes; ; size *= 2 {
		t.buffer = slices.Grow(t.buffer[:0], size)[:size]
		n, err := t.file.ReadAt(t.buffer, origin)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, nil, err
		}
		data := t.buffer[:n]
		if n < behind || !t.recognizes(data[:behind]) {
			return nil, nil, errRewritten
		}
		start, err := firstLineStart(data, behind)
		if err != nil {
			return nil, nil, err
		}
		if lines = t.split(data[start:], origin+int64(start), limit); len(lines) > 0 {
			t.position = lines[len(lines)-1].next
			end := int(t.position - origin)
			t.recalled = append(t.recalled[:0], data[max(0, end-recalledBytes):end]...)
			return lines, nil, nil
		}
		if n-start > t.maxLine {
			return nil, nil, fmt.Errorf("the line at byte %d is longer than %d bytes; raise max.line.bytes, or set the connector's offset past the line", origin+int64(start), t.maxLine)
		}
		if n < size {
			return nil, data[start:], nil
		}
	}
}

// recognizes reports whether before, the bytes up to position, can be those that were read.
func (t *tail) recognizes(before []byte) bool {
	if len(t.recalled) > 0 || len(before) == 0 {
		return bytes.Equal(before, t.recalled)
	}
	last := before[len(before)-1]
	return last == '\n' || last == '\r'
}

// firstLineStart passes a byte order mark, or the LF of a CRLF whose CR was read alone.
func firstLineStart(data []byte, at int) (int, error) {
	switch {
	case at > 0 && bytes.HasPrefix(data[at-1:], []byte("\r\n")):
		return at + 1, nil
	case at > 0:
		return at, nil
	case bytes.HasPrefix(data, []byte(byteOrderMark)):
		return len(byteOrderMark), nil
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}), bytes.HasPrefix(data, []byte{0xFE, 0xFF}):
		return 0, errors.New("it starts with the byte order mark of UTF-16; save it as UTF-8")
	}
	return 0, nil
}

// split stops before a line that is unended or too long. data starts at position in the file.
func (t *tail) split(data []byte, position int64, limit int) []line {
	var lines []line
	for len(lines) < limit {
		end := bytes.IndexAny(data, "\r\n")
		if end < 0 || end > t.maxLine {
			break
		}
		next := end + 1
		if bytes.HasPrefix(data[end:], []byte("\r\n")) {
			next++
		}
		position += int64(next)
		lines = append(lines, line{text: string(data[:end]), next: position})
		data = data[next:]
	}
	return lines
}
