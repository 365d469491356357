package trino

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/connectd-io/connectd/connect"
)

// maxDigits is over what the widest type holds, and keeps 1e150000 from being expanded.
const maxDigits = 400

var (
	misfitRange   = &misfit{codeOutOfRange, "the value is out of the column's range"}
	misfitRounded = &misfit{codeOutOfRange, "the value is more precise than the column, which would round it"}
)

func spellBoolean(v connect.Value) (string, *misfit) {
	switch strings.ToLower(v.String()) {
	case "true", "1":
		return "true", nil
	case "false", "0":
		return "false", nil
	}
	return "", wrongType(v, "a boolean")
}

// numberOf reads a finite number, or text that holds one, as a decimal.
func numberOf(v connect.Value) (connect.Value, *misfit) {
	if v.Type() == connect.TypeDecimal {
		return v, nil
	}
	n, err := connect.ParseDecimal(strings.TrimSpace(v.String()))
	if err != nil || v.Type() == connect.TypeBytes {
		return n, wrongType(v, "a number")
	}
	return n, nil
}

func pow10(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// scaled returns v × 10^scale, which must be whole.
func scaled(v connect.Value, scale int) (*big.Int, *misfit) {
	n, own := big.NewInt(v.Int()), 0
	if !v.Type().IsInt() {
		number, why := numberOf(v)
		if why != nil {
			return nil, why
		}
		n, own = number.Decimal()
	}
	switch shift := scale - own; {
	case shift == 0 || n.Sign() == 0:
		return n, nil
	case shift > maxDigits:
		return nil, misfitRange
	case shift > 0:
		return n.Mul(n, pow10(shift)), nil
	case -shift > n.BitLen():
		return nil, misfitRounded
	}
	if _, rest := n.QuoRem(n, pow10(own-scale), new(big.Int)); rest.Sign() != 0 {
		return nil, misfitRounded
	}
	return n, nil
}

func integer(typ string, bits int) speller {
	return func(v connect.Value) (string, *misfit) {
		n, why := scaled(v, 0)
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
	limit, typ := pow10(precision), fmt.Sprintf("decimal(%d,%d)", precision, scale)
	return func(v connect.Value) (string, *misfit) {
		n, why := scaled(v, scale)
		if why != nil {
			return "", why
		}
		if n.CmpAbs(limit) >= 0 {
			return "", misfitRange
		}
		return cast(quoteText(connect.Decimal(n, scale).Text()), typ), nil
	}
}

// floatOf returns the nearest float, but refuses to change an integer, or to
// turn a number into zero or infinity.
func floatOf(v connect.Value, bits int) (float64, *misfit) {
	if f := v.Float(); v.Type() == connect.TypeFloat32 || v.Type() == connect.TypeFloat64 && bits == 64 || math.IsNaN(f) || math.IsInf(f, 0) {
		return f, nil
	}
	number, why := numberOf(v)
	if why != nil {
		return 0, why
	}
	text := number.Text()
	mantissa, _, _ := strings.Cut(strings.ToLower(text), "e")
	f, err := strconv.ParseFloat(text, bits)
	if err != nil || f == 0 && strings.ContainsAny(mantissa, "123456789") {
		return 0, misfitRange
	}
	if !strings.ContainsAny(text, ".eE") && strconv.FormatFloat(f, 'f', 0, 64) != text {
		return 0, misfitRounded
	}
	return f, nil
}

func float(typ string, bits int) speller {
	return func(v connect.Value) (string, *misfit) {
		f, why := floatOf(v, bits)
		if bits == 32 {
			return typ + " '" + connect.Float32(float32(f)).String() + "'", why
		}
		return typ + " '" + connect.Float64(f).String() + "'", why
	}
}
