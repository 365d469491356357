package datum

import (
	"fmt"
	"math/big"
	"strings"

	"github.com/connectd-io/connectd/connect"
)

// MaxScale keeps a few bytes of input from becoming a long run of zeros. It is
// the most that a PostgreSQL column can declare.
const MaxScale = 1000

// maxDecimalBytes holds a little under the 150,000 digits that a decimal may have.
const maxDecimalBytes = 62_000

// DecimalFromBytes reads an unscaled value in big-endian two's complement.
func DecimalFromBytes(data []byte, scale int) (connect.Value, *Mismatch) {
	if len(data) == 0 || len(data) > maxDecimalBytes {
		return connect.Value{}, Mismatchf("a decimal must have 1 to %d bytes", maxDecimalBytes)
	}
	if scale < -MaxScale || scale > MaxScale {
		return connect.Value{}, Mismatchf("a decimal's scale must be from %d to %d", -MaxScale, MaxScale)
	}
	unscaled := new(big.Int).SetBytes(data)
	if data[0] >= 0x80 {
		unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))))
	}
	return connect.Decimal(unscaled, scale), nil
}

// DecimalToBytes writes v at the given scale in the fewest bytes, and never rounds.
func DecimalToBytes(v connect.Value, scale int) ([]byte, *Mismatch) {
	unscaled, has := v.Decimal()
	if has < scale {
		unscaled.Mul(unscaled, powerOfTen(scale-has))
	} else if has > scale {
		if _, rest := unscaled.QuoRem(unscaled, powerOfTen(has-scale), new(big.Int)); rest.Sign() != 0 {
			return nil, Mismatchf("the decimal has more places than its schema's scale of %d; in JSON, decimal.format=NUMERIC keeps them", scale)
		}
	}
	negative := unscaled.Sign() < 0
	if negative {
		unscaled.Not(unscaled)
	}
	data := unscaled.FillBytes(make([]byte, unscaled.BitLen()/8+1))
	if negative {
		for i := range data {
			data[i] = ^data[i]
		}
	}
	return data, nil
}

func powerOfTen(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// JavaDecimal spells v as BigDecimal does: with an exponent when the scale is
// negative or the number is under 0.000001.
func JavaDecimal(v connect.Value) string {
	unscaled, scale := v.Decimal()
	text := unscaled.String()
	digits := strings.TrimPrefix(text, "-")
	exponent := len(digits) - 1 - scale
	if scale >= 0 && exponent >= -6 {
		return connect.Decimal(unscaled, scale).Text()
	}
	point := len(text) - len(digits) + 1
	return fmt.Sprintf("%sE%+d", strings.TrimSuffix(text[:point]+"."+text[point:], "."), exponent)
}
