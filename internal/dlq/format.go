package dlq

import (
	"crypto/rand"
	"encoding/json"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/connectd-io/connectd/internal/kafka"
)

// This file is the stored form of the jobs topic. Every record has a key of its
// own and never changes. It gets a tombstone once its job is spent (see [ledger.spentKeys]).

const journalFormat = 1

// An event is one record, with one of its three parts.
type event struct {
	Format    int       `json:"format"`
	Key       string    `json:"key"`
	Connector string    `json:"connector"`
	Job       string    `json:"job"`
	Time      time.Time `json:"time"`

	Order   *order   `json:"order,omitempty"`
	Receipt *receipt `json:"receipt,omitempty"`
	End     *ending  `json:"end,omitempty"`
}

func newID() string { return strings.ToLower(rand.Text()[:10]) }

func newEvent(connector, job string) event {
	return event{Format: journalFormat, Key: job + "-" + newID(), Connector: connector, Job: job, Time: time.Now().UTC()}
}

func (e event) record(topic string) *kgo.Record {
	value, _ := json.Marshal(e) // strings, numbers, a current time and JSON that was parsed
	return &kgo.Record{Topic: topic, Key: []byte(e.Key), Value: value}
}

// The actions of a job.
const (
	actionReplay  = "replay"
	actionDiscard = "discard"
)

// An order starts a job. It is void unless its number is above every earlier
// one of its connector, which holds whatever compaction has left of old jobs.
// One with no number is void while another job runs.
type order struct {
	Number    int    `json:"number"`
	Action    string `json:"action"`
	DryRun    bool   `json:"dry_run,omitempty"`
	Force     bool   `json:"force,omitempty"`
	Rate      int    `json:"rate,omitempty"`
	User      string `json:"user,omitempty"`
	Reason    string `json:"reason,omitempty"`
	Selection string `json:"selection"`

	// Its letters are the open ones that match, below these offsets of the DLQ topic.
	Filter  filter              `json:"filter"`
	Ends    map[int32]int64     `json:"ends"`
	TopicID kafka.TopicID       `json:"topic_id,omitempty"` // of that topic; a later one of its name has none of them
	Edits   map[uint64]Exported `json:"edits,omitempty"`
	Shares  []share             `json:"shares"`
}

// A filter chooses letters. The zero filter chooses all.
type filter struct {
	Cause string   `json:"cause,omitempty"`
	Code  string   `json:"code,omitempty"` // every cause that has it
	Class string   `json:"class,omitempty"`
	Since int64    `json:"since,omitempty"`
	IDs   []uint64 `json:"ids,omitempty"` // sorted
}

// A share is the part of a job that the owner of one partition does. A discard has one for all.
type share struct {
	Topic     string `json:"topic,omitempty"`
	Partition int32  `json:"partition"`
	Letters   int    `json:"letters"`
	Orphan    bool   `json:"orphan,omitempty"` // the partition is gone, so task 0 does it
}

// A receipt tells what became of one batch of a share. Of two with one number, the first is counted.
type receipt struct {
	Share     int     `json:"share"`
	Number    int     `json:"number"`
	Last      bool    `json:"last,omitempty"`
	Unchecked string  `json:"unchecked,omitempty"`
	Groups    []group `json:"groups"`
}

// A group is the letters of a batch that met the same end.
type group struct {
	verdict
	Count   int    `json:"count"`
	Example string `json:"example"`

	// Failures is how many replays have refused each of them, this one included.
	Failures int32 `json:"failures,omitempty"`

	// A dry run has neither.
	Marks  []uint64          `json:"marks,omitempty"`  // see [view.markID]
	Edited map[uint64]change `json:"edited,omitempty"` // what was written in place of the origin's record
}

type outcome string

const (
	applied    outcome = "applied"
	superseded outcome = "superseded"
	filtered   outcome = "filtered"
	failed     outcome = "failed"
	unknown    outcome = "unknown"
	discarded  outcome = "discarded"
)

type verdict struct {
	Outcome outcome `json:"outcome"`
	Cause   string  `json:"cause,omitempty"`
	Note    string  `json:"note,omitempty"`
}

// A change is what a record did to a row.
type change struct {
	Row     rowID    `json:"row"` // zero when it cannot be told
	Fields  []string `json:"fields,omitempty"`
	Deleted bool     `json:"deleted,omitempty"`
}

// A rowID is a digest of a row's table and key.
type rowID [2]uint64

// An ending stops a job before its shares are done.
type ending struct {
	State string `json:"state"` // canceled or failed
	Why   string `json:"why"`
}
