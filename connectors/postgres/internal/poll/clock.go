package poll

import (
	"fmt"
	"math"
	"time"
)

// A stamp is a timestamp as the server stores it: microseconds since 2000, on
// a wall clock or in UTC. Its extremes are the infinities.
type stamp int64

const year2000 = 946_684_800 // in Unix seconds

// stampOf returns what a wall clock in zone shows at t.
func stampOf(t time.Time, zone *time.Location) stamp {
	_, offset := t.In(zone).Zone()
	return stamp((t.Unix()+int64(offset)-year2000)*1e6 + int64(t.Nanosecond()/1e3))
}

func (s stamp) isFinite() bool { return s != math.MinInt64 && s != math.MaxInt64 }

// in returns when a wall clock in zone shows s.
func (s stamp) in(zone *time.Location) time.Time {
	t := time.Unix(int64(s)/1e6+year2000, int64(s)%1e6*1e3).UTC()
	if zone == time.UTC {
		return t
	}
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), zone)
}

// String is in the server's syntax, in UTC.
func (s stamp) String() string {
	if !s.isFinite() {
		return infinity(s < 0)
	}
	return serverTime(s.in(time.UTC), "-01-02 15:04:05.999999+00")
}

// earliestFrom returns the least that a wall clock in zone will show from t on,
// which is not its present reading when it is about to be set back.
func earliestFrom(t time.Time, zone *time.Location) stamp {
	earliest := stampOf(t, zone)
	if _, change := t.In(zone).ZoneBounds(); !change.IsZero() {
		earliest = min(earliest, stampOf(change, zone))
	}
	return earliest
}

func infinity(negative bool) string {
	if negative {
		return "-infinity"
	}
	return "infinity"
}

// serverTime spells t's year as the server does, and the rest by layout.
func serverTime(t time.Time, layout string) string {
	year, era := t.Year(), ""
	if year < 1 {
		year, era = 1-year, " BC"
	}
	return fmt.Sprintf("%04d%s%s", year, t.Format(layout), era)
}
