package clickhouse

import (
	"encoding/binary"
	"math"
	"math/big"
	"slices"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connectors/internal/tabular"
)

var misfitRange = coded(tabular.OutOfRange)

func appendBool(dst []byte, b bool) []byte {
	if b {
		return append(dst, 1)
	}
	return append(dst, 0)
}

func encodeBool(dst []byte, v connect.Value) ([]byte, *misfit) {
	b, why := fit(tabular.Bool(v))
	return appendBool(dst, b), why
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
		n, why := fit(tabular.Scaled(v, scale))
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
	limit := tabular.Pow10(precision)
	return fixedPoint(size, scale, new(big.Int).Sub(big.NewInt(1), limit), limit)
}

func float(bits int) encoder {
	return func(dst []byte, v connect.Value) ([]byte, *misfit) {
		f, why := fit(tabular.Float(v, bits))
		if bits == 32 {
			return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(f))), why
		}
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(f)), why
	}
}
