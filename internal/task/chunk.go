package task

import (
	"slices"
	"sync"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/reporter"
)

// A fate is what became of a record.
type fate uint8

const (
	pending fate = iota
	written
	filtered
	failed
	marker  // no record, only a position: a source's, or the offset of a transaction's end
	revoked // its partition went to another task, which reads it again
)

// An item is what the task knows of one record.
type item struct {
	fate      fate
	decided   bool // a failure whose policy let the task go on
	recovered bool // its fate was read back from an offset store
	failure   *reporter.Failure
	lane      *lane // nil in a source
}

// A chunk is the records of one read, in order.
type chunk struct {
	records []connect.Record
	items   []item
	bytes   int
	latest  bool               // Kafka held no more when it was read
	settled int                // the records before it are part of the epoch
	end     *connect.TaskError // ends the session once all the records are settled
}

var chunks = sync.Pool{New: func() any { return &chunk{} }}

func newChunk() *chunk { return chunks.Get().(*chunk) }

func (c *chunk) grow(n int) { c.records, c.items = slices.Grow(c.records, n), slices.Grow(c.items, n) }

func (c *chunk) release() {
	clear(c.records)
	clear(c.items)
	*c = chunk{records: c.records[:0], items: c.items[:0]}
	chunks.Put(c)
}

// stopAt drops record i and all after it, which the next session reads again.
func (c *chunk) stopAt(i int, fault *connect.TaskError) {
	clear(c.records[i:])
	clear(c.items[i:])
	c.records, c.items, c.end = c.records[:i], c.items[:i], fault
}

// unsettled returns how many records are not part of the epoch yet.
func (c *chunk) unsettled() (n int64) {
	for _, it := range c.items[c.settled:] {
		if it.fate != marker && it.fate != revoked {
			n++
		}
	}
	return n
}

// dropRevoked gives up the records of partitions that are no longer the task's.
func (c *chunk) dropRevoked() {
	for i := c.settled; i < len(c.items); i++ {
		if it := &c.items[i]; it.lane != nil && it.lane.revoked {
			*it = item{fate: revoked}
		}
	}
}

// writtenAhead reports whether a record is written though an earlier one is not settled.
func (c *chunk) writtenAhead() bool {
	return slices.ContainsFunc(c.items[c.settled:], func(it item) bool { return it.fate == written })
}
