package retry

import (
	"slices"
	"time"
)

// A Budget allows Max events within any Window.
type Budget struct {
	Max    int
	Window time.Duration

	spent []time.Time
}

// Spend takes one event from the budget, if there is one left.
func (b *Budget) Spend(now time.Time) bool {
	b.spent = slices.DeleteFunc(b.spent, func(t time.Time) bool { return now.Sub(t) >= b.Window })
	if len(b.spent) >= b.Max {
		return false
	}
	b.spent = append(b.spent, now)
	return true
}
