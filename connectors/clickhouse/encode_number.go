package clickhouse

import (
	"encoding/binary"
	"math"
	"math/big"
	"slices"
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

func appendBool(dst []byte, b bool) []byte {
	if b {
		return append(dst, 1)
	}
	return append(dst, 0)
}

func encodeBool(dst []byte, v connect.Value) ([]byte, *misfit) {
	switch strings.ToLower(v.String()) {
	case "true", "1":
		return append(dst, 1), nil
	case "false", "0":
		return append(dst, 0), nil
	}
	return nil, wrongType(v, "a boolean")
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

// appendInt appends the low bytes of n in two's complement, least first.
func appendInt(dst []byte, n int64, size int) []byte {
	for range size {
		dst, n = append(dst, byte(n)), n>>8
	}
	return dst
}

func appendBigInt(dst []byte, n *big.Int, size int) []byte {
	if n.IsInt64() {
		return appendInt(dst, n.Int64(), size)
	}
	if n.Sign() < 0 {
		n.Add(n, new(big.Int).Lsh(big.NewInt(1), uint(8*size)))
	}
	digits := n.FillBytes(make([]byte, size))
	slices.Reverse(digits)
	return append(dst, digits...)
}

// fixedPoint encodes v × 10^scale, from least up to but not including limit.
func fixedPoint(size, scale int, least, limit *big.Int) encoder {
	return func(dst []byte, v connect.Value) ([]byte, *misfit) {
		n, why := scaled(v, scale)
		if why != nil {
			return nil, why
		}
		if n.Cmp(least) < 0 || n.Cmp(limit) >= 0 {
			return nil, misfitRange
		}
		return appendBigInt(dst, n, size), nil
	}
}

func integer(bits int, signed bool) encoder {
	least, limit := new(big.Int), new(big.Int).Lsh(big.NewInt(1), uint(bits))
	if signed {
		least.Neg(limit.Rsh(limit, 1))
	}
	encode := fixedPoint(bits/8, 0, least, limit)
	return func(dst []byte, v connect.Value) ([]byte, *misfit) {
		if v.Type() == connect.TypeBool && bits == 8 { // the boolean of servers that have no Bool
			return encodeBool(dst, v)
		}
		return encode(dst, v)
	}
}

func decimal(precision, scale int) encoder {
	size := 4
	for _, most := range []int{9, 18, 38} {
		if precision > most {
			size *= 2
		}
	}
	limit := pow10(precision)
	return fixedPoint(size, scale, new(big.Int).Sub(big.NewInt(1), limit), limit)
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

func float(bits int) encoder {
	return func(dst []byte, v connect.Value) ([]byte, *misfit) {
		f, why := floatOf(v, bits)
		if bits == 32 {
			return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(f))), why
		}
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(f)), why
	}
}
