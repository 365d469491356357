package datum

// A Cache holds at most limit entries. When it is full an arbitrary one goes,
// which costs a hit nothing.
type Cache[K comparable, V any] struct {
	entries map[K]V
	limit   int
}

// NewCache returns an empty cache.
func NewCache[K comparable, V any](limit int) Cache[K, V] {
	return Cache[K, V]{entries: map[K]V{}, limit: limit}
}

// Get returns the value of key, or the zero value.
func (c Cache[K, V]) Get(key K) V { return c.entries[key] }

// Len is the number of entries.
func (c Cache[K, V]) Len() int { return len(c.entries) }

// Put adds or replaces an entry.
func (c Cache[K, V]) Put(key K, value V) {
	if len(c.entries) >= c.limit {
		for victim := range c.entries {
			delete(c.entries, victim)
			break
		}
	}
	if c.limit > 0 {
		c.entries[key] = value
	}
}
