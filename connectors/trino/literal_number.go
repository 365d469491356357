package trino

import (
	"fmt"
	"strconv"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connectors/internal/tabular"
)

var misfitRange = coded(tabular.OutOfRange)

func spellBoolean(v connect.Value) (string, *misfit) {
	b, why := fit(tabular.Bool(v))
	return strconv.FormatBool(b), why
}

func integer(typ string, bits int) speller {
	return func(v connect.Value) (string, *misfit) {
		n, why := fit(tabular.Scaled(v, 0))
		if why != nil {
			return "", why
		}
		if sign := n.Int64() >> (bits - 1); !n.IsInt64() || sign != 0 && sign != -1 {
			return "", misfitRange
		}
		return typ + " '" + n.String() + "'", nil
	}
}

func decimal(precision, scale int) speller {
	limit, typ := tabular.Pow10(precision), fmt.Sprintf("decimal(%d,%d)", precision, scale)
	return func(v connect.Value) (string, *misfit) {
		n, why := fit(tabular.Scaled(v, scale))
		if why != nil {
			return "", why
		}
		if n.CmpAbs(limit) >= 0 {
			return "", misfitRange
		}
		return cast(quoteText(connect.Decimal(n, scale).Text()), typ), nil
	}
}

func float(typ string, bits int) speller {
	return func(v connect.Value) (string, *misfit) {
		f, why := fit(tabular.Float(v, bits))
		if bits == 32 {
			return typ + " '" + connect.Float32(float32(f)).String() + "'", why
		}
		return typ + " '" + connect.Float64(f).String() + "'", why
	}
}
