package dlq

import "iter"

// An entry is what the index keeps of one letter and all its repeats: 48 bytes.
type entry struct {
	id     uint64 // the same on every worker and in every release: job records hold it
	offset int64  // of the latest repeat, in the DLQ topic
	origin int64  // a sink's offset, or a hash of a source's position
	time   int64  // of the latest failure, in milliseconds
	print  uint32 // the payload's fingerprint
	lane   uint32

	partition     uint16 // of the DLQ topic
	cause         uint16
	kilobytes     uint16
	held, omitted bool
}

func (e *entry) place() place { return place{int32(e.partition), e.offset} }

const blockEntries = 4096

// entries is a hash table by origin that never moves an entry, and costs about
// eight bytes for each beside the entry itself. A Go map would triple the index.
type entries struct {
	blocks []*[blockEntries]entry
	count  int
	slots  []uint32 // one more than an entry's number, or 0; at most half are in use
}

func (t *entries) at(n int) *entry { return &t.blocks[n/blockEntries][n%blockEntries] }

func (t *entries) all() iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for n := 0; n < t.count && yield(t.at(n)); n++ {
			continue
		}
	}
}

func (t *entries) home(lane uint32, origin int64) int {
	return int(mix(uint64(lane)<<40, uint64(origin)) & uint64(len(t.slots)-1))
}

// from yields the entries of one origin: more than one if its topic was made anew.
func (t *entries) from(lane uint32, origin int64) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		if t.count == 0 {
			return
		}
		for i := t.home(lane, origin); t.slots[i] != 0; i = (i + 1) & (len(t.slots) - 1) {
			if e := t.at(int(t.slots[i] - 1)); e.lane == lane && e.origin == origin && !yield(e) {
				return
			}
		}
	}
}

func (t *entries) find(like *entry) *entry {
	for e := range t.from(like.lane, like.origin) {
		if e.id == like.id {
			return e
		}
	}
	return nil
}

func (t *entries) add(e entry) {
	if t.count%blockEntries == 0 {
		t.blocks = append(t.blocks, new([blockEntries]entry))
	}
	if 2*t.count >= len(t.slots) {
		t.slots = make([]uint32, max(1024, 2*len(t.slots)))
		for n := range t.count {
			t.seat(n)
		}
	}
	*t.at(t.count) = e
	t.seat(t.count)
	t.count++
}

func (t *entries) seat(n int) {
	e := t.at(n)
	i := t.home(e.lane, e.origin)
	for t.slots[i] != 0 {
		i = (i + 1) & (len(t.slots) - 1)
	}
	t.slots[i] = uint32(n + 1)
}

// mix folds a word into a hash with the finalizer of SplitMix64. Stored ids rest on it.
func mix(hash, word uint64) uint64 {
	hash = (hash ^ word) + 0x9e3779b97f4a7c15
	hash = (hash ^ hash>>30) * 0xbf58476d1ce4e5b9
	hash = (hash ^ hash>>27) * 0x94d049bb133111eb
	return hash ^ hash>>31
}
