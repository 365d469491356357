package trino

import (
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/connectd-io/connectd/connect"
)

const day = 24 * time.Hour

var (
	timeLayouts = []string{time.RFC3339, "2006-01-02T15:04:05", time.DateOnly, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07"}

	// Go's parser would drop these digits.
	belowNanoseconds = regexp.MustCompile(`[.,]\d{9}0*[1-9]`)
)

func spellDate(v connect.Value) (string, *misfit) {
	at, why := timeOf(v, true)
	if why != nil {
		return "", why
	}
	return spellTime("DATE", at, day, time.DateOnly)
}

func timestamp(digits int, zoned bool) speller {
	tick, layout := precision(digits, time.DateTime)
	if zoned {
		layout += " MST"
	}
	return func(v connect.Value) (string, *misfit) {
		at, why := timeOf(v, false)
		if why != nil {
			return "", why
		}
		return spellTime("TIMESTAMP", at, tick, layout)
	}
}

// timeOfDay reads a number as milliseconds since midnight.
func timeOfDay(digits int) speller {
	tick, layout := precision(digits, time.TimeOnly)
	return func(v connect.Value) (string, *misfit) {
		switch {
		case v.Type() == connect.TypeTime:
			return spellTime("TIME", v.Time(), tick, layout)
		case v.Type().IsInt() && (v.Int() < 0 || v.Int() >= day.Milliseconds()):
			return "", misfitRange
		case v.Type().IsInt():
			return spellTime("TIME", time.UnixMilli(v.Int()), tick, layout)
		case belowNanoseconds.MatchString(v.Text()):
			return "", misfitRounded
		}
		at, err := time.Parse(time.DateTime, "1970-01-01 "+strings.TrimSpace(v.Text()))
		if err != nil {
			return "", wrongType(v, "a time of day, such as 13:45:00")
		}
		return spellTime("TIME", at, tick, layout)
	}
}

// precision returns the least step of a type with so many digits after the
// seconds, and its layout.
func precision(digits int, seconds string) (tick time.Duration, layout string) {
	digits = min(digits, 9)
	return time.Second / time.Duration(math.Pow10(digits)), strings.TrimSuffix(seconds+"."+strings.Repeat("0", digits), ".")
}

func spellTime(keyword string, at time.Time, tick time.Duration, layout string) (string, *misfit) {
	switch at = at.UTC(); {
	case at.Year() < 1 || at.Year() > 9999:
		return "", misfitRange
	case !at.Truncate(tick).Equal(at):
		return "", misfitRounded
	}
	return keyword + " '" + at.Format(layout) + "'", nil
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
