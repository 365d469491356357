package reporter

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/connectd-io/connectd/connect"
)

// Class says where a record failed. Each class has its own policy.
type Class string

// The classes of per-record failure.
const (
	Deserialization Class = "deserialization" // a sink's converters
	Processing      Class = "processing"      // transforms and predicates
	Production      Class = "production"      // serializing, and sending to Kafka
	API             Class = "api"             // a sink's destination refused it
)

const (
	maxMessageBytes = 2 << 10
	maxTraceBytes   = 8 << 10
)

// A Failure is one record's failure. Its JSON form is stored with a sink's
// offsets, and holds all that a dead letter needs beside the record.
type Failure struct {
	Class     Class             `json:"class"`
	Stage     connect.Stage     `json:"stage"`
	Component string            `json:"component"`  // the plugin that failed
	JavaClass string            `json:"java_class"` // what Kafka Connect would call it
	Type      connect.ErrorType `json:"type"`
	Code      string            `json:"code,omitempty"`  // such as a SQLSTATE
	Field     string            `json:"field,omitempty"` // the column, field or constraint at fault
	Message   string            `json:"message"`         // holds no payload value
	Trace     string            `json:"trace"`           // the chain of causes, which may
	Time      time.Time         `json:"time"`
	Attempts  int               `json:"attempts"`           // over 1 when retries were used up
	Held      bool              `json:"held,omitempty"`     // the task stopped before the record
	Reported  bool              `json:"reported,omitempty"` // it gets a dead letter

	// Record is the record as it was when it failed. In a source, Serialized
	// is what it had become if it got as far as Kafka.
	Record     connect.Record   `json:"-"`
	Serialized *connect.Message `json:"-"`

	// Err is the cause. It is nil in a failure that was read back from storage.
	Err error `json:"-"`
}

// SetCause fills in all that err tells, and the time.
func (f *Failure) SetCause(err error) {
	c := connect.Classify(err)
	f.Err, f.Type, f.Code, f.Field = err, c.Type, c.Code, c.Field
	f.Message, f.Trace = clip(c.Message, maxMessageBytes), clip(causes(err), maxTraceBytes)
	f.Time, f.Attempts = time.Now(), max(f.Attempts, 1)
}

// causes lists err's chain, less the links whose text an outer one repeats.
func causes(err error) string {
	trace := err.Error()
	for cause := errors.Unwrap(err); cause != nil; cause = errors.Unwrap(cause) {
		if text := cause.Error(); !strings.Contains(trace, text) {
			trace += "\nCaused by: " + text
		}
	}
	return trace
}

// clip makes text valid UTF-8 of about limit bytes at most.
func clip(text string, limit int) string {
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// cause names the kind of failure, the same for every record that shares it.
func (f *Failure) cause() string {
	return strings.TrimSpace(fmt.Sprintf("%s in %s %s", cmp.Or(f.Code, string(f.Type)), f.Stage, f.Field))
}

func (f *Failure) timestamp() string { return f.Time.UTC().Format("2006-01-02T15:04:05.000Z") }

// position returns a source's position as JSON. One that is not JSON stops the commit.
func (f *Failure) position() (partition, offset string) {
	p, _ := f.Record.Position.Partition.AppendJSON(nil)
	o, _ := f.Record.Position.Offset.AppendJSON(nil)
	return string(p), string(o)
}

// where gives the record's coordinates.
func (f *Failure) where() string {
	if m := f.Record.Consumed; m != nil {
		return fmt.Sprintf("%s[%d]@%d", m.Topic, m.Partition, m.Offset)
	}
	return fmt.Sprintf("%s@%s", f.Record.Position.Partition, f.Record.Position.Offset)
}
