package converter

// A cache holds at most limit entries. When it is full an arbitrary one goes,
// which costs a hit nothing.
type cache[K comparable, V any] struct {
	entries map[K]V
	limit   int
}

func newCache[K comparable, V any](limit int) cache[K, V] {
	return cache[K, V]{entries: map[K]V{}, limit: limit}
}

func (c cache[K, V]) put(key K, value V) {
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
