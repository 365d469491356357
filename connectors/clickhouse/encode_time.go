package clickhouse

import (
	"time"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connectors/internal/tabular"
)

// instant encodes a count of ticks since 1970, in so many bytes.
func instant(size int, tick time.Duration, first, last time.Time) encoder {
	return func(dst []byte, v connect.Value) ([]byte, *misfit) {
		at, why := fit(tabular.Instant(v, tick))
		switch {
		case why != nil:
			return nil, why
		case at.Before(first) || at.After(last):
			return nil, misfitRange
		case tick >= time.Second:
			return appendInt(dst, at.Unix()/int64(tick/time.Second), size), nil
		}
		return appendInt(dst, at.Unix()*int64(time.Second/tick)+int64(at.Nanosecond())/int64(tick), size), nil
	}
}
