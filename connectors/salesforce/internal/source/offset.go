package source

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"time"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connectors/salesforce/internal/sfapi"
)

const (
	offsetVersion = "1"

	modeSnapshot = "SNAPSHOT"
	modeEvents   = "EVENT_DRIVEN"
	modePolling  = "POLLING"
)

// An offset is a stored position, in the Java connector's format. Only the
// bookmark and startedAt are connectd's own, and the Java connector ignores them.
type offset struct {
	mode      string // empty for a platform event, and before the first start
	replayID  []byte
	probe     []byte    // the stream's position before the snapshot
	queriedAt time.Time // by the org's clock: every earlier change has been read by a query
	loadedAt  time.Time // the Java connector drops events before it, so it is the snapshot's start
	committed time.Time // of the last event
	startedAt time.Time // by the org's clock: stands for the tip until the stream has a replay id
	bookmark  bookmark  // inside a snapshot
}

// A bookmark is a place in the result of a Bulk query.
type bookmark struct {
	job     string
	locator string
	rows    int64 // read since the locator
}

// resumeID is where the stream goes on, or nil.
func (o offset) resumeID() []byte {
	if len(o.replayID) > 0 {
		return o.replayID
	}
	return o.probe
}

// watermark is a time before which nothing is missing, or zero. The last event
// comes first even when it is the oldest: a replayed event can undo what a
// later query read, until the events after it arrive.
func (o offset) watermark() time.Time {
	return cmp.Or(o.committed, o.queriedAt, o.loadedAt, o.startedAt)
}

func (o offset) value() connect.Value {
	fields := make([]connect.Field, 0, 7)
	text := func(name, text string) {
		if text != "" {
			fields = append(fields, connect.Field{Name: name, Value: connect.String(text)})
		}
	}
	millis := func(name string, t time.Time) {
		if !t.IsZero() {
			fields = append(fields, connect.Field{Name: name, Value: connect.Int64(t.UnixMilli())})
		}
	}
	text("offsetVersion", offsetVersion)
	text("mode", o.mode)
	text("replayId", base64.StdEncoding.EncodeToString(o.replayID))
	text("probeReplayId", base64.StdEncoding.EncodeToString(o.probe))
	millis("snapshotCompletionTimestamp", o.loadedAt)
	millis("commitTimestamp", o.committed)
	millis("startTimestamp", o.startedAt)
	if !o.queriedAt.IsZero() {
		text("lastSystemModstamp", o.queriedAt.UTC().Format(sfapi.DateTimeLayout))
	}
	if o.bookmark.job != "" {
		text("snapshotJobId", o.bookmark.job)
		text("snapshotLocator", o.bookmark.locator)
		fields = append(fields, connect.Field{Name: "snapshotRows", Value: connect.Int64(o.bookmark.rows)})
	}
	return connect.Struct(fields...)
}

func parseOffset(stored connect.Value) (o offset, err error) {
	for _, f := range stored.Fields() {
		text, number := f.Value.Text(), f.Value.Int()
		isText, isCount := f.Value.Type() == connect.TypeString, f.Value.Type().IsInt() && number >= 0
		var ok bool
		var want string
		switch f.Name {
		case "offsetVersion":
			ok, want = f.Value.String() == offsetVersion, offsetVersion
		case "mode":
			o.mode = text
			ok, want = text == modeSnapshot || text == modeEvents || text == modePolling, "SNAPSHOT, EVENT_DRIVEN or POLLING"
		case "replayId":
			o.replayID, err = base64.StdEncoding.DecodeString(text)
			ok, want = isText && err == nil, "the base64 text of a Pub/Sub replay id"
		case "probeReplayId":
			o.probe, err = base64.StdEncoding.DecodeString(text)
			ok, want = isText && err == nil, "the base64 text of a Pub/Sub replay id"
		case "snapshotCompletionTimestamp":
			o.loadedAt, ok, want = fromMillis(number), isCount, "milliseconds since 1970"
		case "commitTimestamp":
			o.committed, ok, want = fromMillis(number), isCount, "milliseconds since 1970"
		case "startTimestamp":
			o.startedAt, ok, want = fromMillis(number), isCount, "milliseconds since 1970"
		case "lastSystemModstamp":
			o.queriedAt, ok = sfapi.ParseDateTime(text)
			want = "a time such as 2024-01-31T09:30:00.000Z"
		case "snapshotJobId":
			o.bookmark.job, ok, want = text, isText, "text"
		case "snapshotLocator":
			o.bookmark.locator, ok, want = text, isText, "text"
		case "snapshotRows":
			o.bookmark.rows, ok, want = number, isCount, "a count"
		default:
			continue
		}
		if !ok && !f.Value.IsNull() {
			return offset{}, fmt.Errorf("the stored offset's %s must be %s; stop the connector, then alter or reset its offsets", f.Name, want)
		}
	}
	return o, nil
}

func fromMillis(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}

// restore reads the pipeline's stored offset. kind names its partition.
func (p *pipeline) restore(kind string) (offset, error) {
	p.position.Partition = connect.Struct(connect.Field{Name: kind, Value: connect.String(p.name)})
	p.position.Offset = p.task.Offset(p.position.Partition)
	return parseOffset(p.position.Offset)
}
