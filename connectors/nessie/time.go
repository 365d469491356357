//go:build nessie

package nessie

import (
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connectors/internal/tabular"
)

func timestampOf(v connect.Value) (arrow.Timestamp, *misfit) {
	at, why := tabular.Instant(v, time.Microsecond)
	return arrow.Timestamp(at.UnixMicro()), coded(why)
}

func dateOf(v connect.Value) (arrow.Date32, *misfit) {
	at, why := tabular.Instant(v, tabular.Day)
	return arrow.Date32(at.UnixMilli() / tabular.Day.Milliseconds()), coded(why)
}

func timeOfDay(v connect.Value) (arrow.Time64, *misfit) {
	at, why := tabular.TimeOfDay(v, time.Microsecond)
	return arrow.Time64(at.UnixMicro()), coded(why)
}
