//go:build nessie

package nessie

import (
	"regexp"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/connectd-io/connectd/connect"
)

const day = 24 * time.Hour

var (
	instantLayouts = []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04:05", time.DateOnly}

	// Go's parser drops the digits after the ninth without a word.
	belowMicroseconds = regexp.MustCompile(`[.,]\d{6}0*[1-9]`)
)

// parseTime reads text with no offset as UTC.
func parseTime(v connect.Value, wanted string, layouts ...string) (time.Time, *misfit) {
	text := strings.Replace(strings.ToUpper(strings.TrimSpace(v.Text())), " ", "T", 1)
	for _, layout := range layouts {
		if at, err := time.Parse(layout, text); err == nil {
			if belowMicroseconds.MatchString(text) {
				return at, tooPrecise()
			}
			return at, nil
		}
	}
	return time.Time{}, wrongType(v, wanted)
}

// instantOf reads an integer as Kafka Connect does, as milliseconds since 1970.
func instantOf(v connect.Value, precision time.Duration) (at time.Time, why *misfit) {
	switch {
	case v.Type() == connect.TypeTimestamp, v.Type() == connect.TypeDate:
		at = v.Time()
	case v.Type().IsInt():
		at = time.UnixMilli(v.Int())
	default:
		at, why = parseTime(v, "a date or time in ISO 8601, such as 2026-01-31T12:00:00Z", instantLayouts...)
	}
	switch year := at.UTC().Year(); {
	case why != nil:
	case year < 1 || year > 9999: // many readers fail on a whole table for one such value
		why = outOfRange()
	case !at.Truncate(precision).Equal(at):
		why = tooPrecise()
	}
	return at, why
}

func timestampOf(v connect.Value) (arrow.Timestamp, *misfit) {
	at, why := instantOf(v, time.Microsecond)
	return arrow.Timestamp(at.UnixMicro()), why
}

// dateOf reads an integer as days since 1970.
func dateOf(v connect.Value) (arrow.Date32, *misfit) {
	if v.Type().IsInt() {
		days, why := integerOf[int32](v)
		if why != nil {
			return 0, why
		}
		v = connect.Int64(int64(days) * day.Milliseconds())
	}
	at, why := instantOf(v, day)
	return arrow.Date32(at.UnixMilli() / day.Milliseconds()), why
}

// timeOfDay reads an integer as milliseconds since midnight.
func timeOfDay(v connect.Value) (arrow.Time64, *misfit) {
	if v.Type() != connect.TypeTime && !v.Type().IsInt() {
		at, why := parseTime(v, "a time of day, such as 12:30:00", time.TimeOnly)
		if why != nil {
			return 0, why
		}
		v = connect.Time(at.Sub(at.Truncate(day)))
	}
	if v.Type() == connect.TypeTime {
		v = connect.Timestamp(v.Time())
	}
	micros, why := timestampOf(v)
	if why == nil && (micros < 0 || int64(micros) >= day.Microseconds()) {
		why = outOfRange()
	}
	return arrow.Time64(micros), why
}
