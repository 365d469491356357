package reporter

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
)

// A budget is the value of errors.budget. The zero budget allows anything.
type budget struct {
	percent float64
	window  int
}

var budgetSyntax = regexp.MustCompile(`^(\d{1,2}(?:\.\d{1,4})?)\s*%\s*/\s*([1-9]\d{0,5})$`)

func (b *budget) UnmarshalText(text []byte) error {
	parts := budgetSyntax.FindStringSubmatch(string(text))
	if parts == nil {
		return errors.New("must be a share under 100% and a window under 1,000,000 records, such as 5%/1000")
	}
	b.percent, _ = strconv.ParseFloat(parts[1], 64)
	b.window, _ = strconv.Atoi(parts[2])
	return nil
}

// A window holds the failures among the latest records.
type window struct {
	budget
	records  int64
	failures []windowEntry
}

type windowEntry struct {
	record int64
	cause  string
}

// add counts one failure after the records so far, and returns an error if it is over the budget.
func (w *window) add(f *Failure) error {
	if w.window == 0 {
		return nil
	}
	w.records++
	for len(w.failures) > 0 && w.failures[0].record <= w.records-int64(w.window) {
		w.failures = w.failures[1:]
	}
	w.failures = append(w.failures, windowEntry{w.records, f.cause()})
	if float64(len(w.failures))*100 <= w.percent*float64(w.window) {
		return nil
	}
	counts := map[string]int{}
	for _, entry := range w.failures {
		counts[entry.cause]++
	}
	leading := slices.MaxFunc(slices.Sorted(maps.Keys(counts)), func(a, b string) int { return counts[a] - counts[b] })
	return fmt.Errorf("%d of the last %d records failed, which is over errors.budget=%g%%/%d; the leading cause, with %d, is %s",
		len(w.failures), min(w.records, int64(w.window)), w.percent, w.window, counts[leading], leading)
}
