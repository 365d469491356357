package clickhouse

import (
	"regexp"
	"strings"
	"time"

	"github.com/connectd-io/connectd/connect"
)

var (
	timeLayouts = []string{time.RFC3339, "2006-01-02T15:04:05", time.DateOnly, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07"}

	// Go's parser would drop these digits.
	belowNanoseconds = regexp.MustCompile(`[.,]\d{9}0*[1-9]`)
)

// instant encodes a count of ticks since 1970, in so many bytes.
func instant(size int, tick time.Duration, first, last time.Time) encoder {
	return func(dst []byte, v connect.Value) ([]byte, *misfit) {
		at, why := timeOf(v, tick == day)
		switch {
		case why != nil:
			return nil, why
		case at.Before(first) || at.After(last):
			return nil, misfitRange
		case !at.Truncate(tick).Equal(at):
			return nil, misfitRounded
		case tick >= time.Second:
			return appendInt(dst, at.Unix()/int64(tick/time.Second), size), nil
		}
		return appendInt(dst, at.Unix()*int64(time.Second/tick)+int64(at.Nanosecond())/int64(tick), size), nil
	}
}

// timeOf reads a number as Kafka Connect does: days since 1970 for a date, else
// milliseconds. Text with no offset is in UTC.
func timeOf(v connect.Value, isDate bool) (time.Time, *misfit) {
	switch {
	case v.Type() == connect.TypeTimestamp, v.Type() == connect.TypeDate:
		return v.Time(), nil
	case v.Type().IsInt() && !isDate:
		return time.UnixMilli(v.Int()), nil
	case v.Type().IsInt():
		if int64(int32(v.Int())) != v.Int() {
			return time.Time{}, misfitRange
		}
		return time.Unix(v.Int()*int64(day/time.Second), 0), nil
	case belowNanoseconds.MatchString(v.Text()):
		return time.Time{}, misfitRounded
	}
	text := strings.Replace(strings.ToUpper(strings.TrimSpace(v.Text())), " ", "T", 1)
	for _, layout := range timeLayouts {
		if at, err := time.Parse(layout, text); err == nil {
			return at, nil
		}
	}
	return time.Time{}, wrongType(v, "a time in ISO 8601, such as 2026-01-31T12:00:00Z")
}
