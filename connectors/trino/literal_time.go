package trino

import (
	"math"
	"strings"
	"time"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connectors/internal/tabular"
)

func spellDate(v connect.Value) (string, *misfit) {
	at, why := fit(tabular.Instant(v, tabular.Day))
	return "DATE '" + at.Format(time.DateOnly) + "'", why
}

func timestamp(digits int, zoned bool) speller {
	tick, layout := precision(digits, time.DateTime)
	if zoned {
		layout += " MST"
	}
	return func(v connect.Value) (string, *misfit) {
		at, why := fit(tabular.Instant(v, tick))
		return "TIMESTAMP '" + at.Format(layout) + "'", why
	}
}

func timeOfDay(digits int) speller {
	tick, layout := precision(digits, time.TimeOnly)
	return func(v connect.Value) (string, *misfit) {
		at, why := fit(tabular.TimeOfDay(v, tick))
		return "TIME '" + at.Format(layout) + "'", why
	}
}

// precision returns the least step of a type with so many digits after the
// seconds, and its layout.
func precision(digits int, seconds string) (tick time.Duration, layout string) {
	digits = min(digits, 9)
	return time.Second / time.Duration(math.Pow10(digits)), strings.TrimSuffix(seconds+"."+strings.Repeat("0", digits), ".")
}
