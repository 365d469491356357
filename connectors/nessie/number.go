//go:build nessie

package nessie

import (
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/connectd-io/connectd/connect"
)

// maxPrecision is that of Iceberg's widest decimal.
const maxPrecision = 38

// exactOf reads a finite number, or text that holds one, as a decimal.
func exactOf(v connect.Value) (connect.Value, *misfit) {
	if v.Type() == connect.TypeDecimal {
		return v, nil
	}
	number, err := connect.ParseDecimal(strings.TrimSpace(v.String()))
	if err != nil || v.Type() == connect.TypeBytes {
		return number, wrongType(v, "a number")
	}
	return number, nil
}

func powerOfTen(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// unscaledOf returns v × 10^scale, which must be whole. It expands no exponent that is bound to fail.
func unscaledOf(v connect.Value, scale int) (*big.Int, *misfit) {
	number, why := exactOf(v)
	if why != nil {
		return nil, why
	}
	n, own := number.Decimal()
	switch {
	case own == scale || n.Sign() == 0:
		return n, nil
	case scale-own > maxPrecision:
		return nil, outOfRange()
	case own < scale:
		return n.Mul(n, powerOfTen(scale-own)), nil
	case own-scale > n.BitLen():
		return nil, tooPrecise()
	}
	if _, remainder := n.QuoRem(n, powerOfTen(own-scale), new(big.Int)); remainder.Sign() != 0 {
		return nil, tooPrecise()
	}
	return n, nil
}

func integerOf[T int32 | int64](v connect.Value) (T, *misfit) {
	n := v.Int()
	if !v.Type().IsInt() {
		whole, why := unscaledOf(v, 0)
		if why != nil {
			return 0, why
		}
		if n = whole.Int64(); !whole.IsInt64() {
			return 0, outOfRange()
		}
	}
	if int64(T(n)) != n {
		return 0, outOfRange()
	}
	return T(n), nil
}

func decimalOf(precision, scale int) func(connect.Value) (decimal128.Num, *misfit) {
	limit := powerOfTen(precision)
	return func(v connect.Value) (decimal128.Num, *misfit) {
		n, why := unscaledOf(v, scale)
		if why != nil {
			return decimal128.Num{}, why
		}
		if n.CmpAbs(limit) >= 0 {
			return decimal128.Num{}, outOfRange()
		}
		return decimal128.FromBigInt(n), nil
	}
}

// floatOf takes the nearest float, unless that changes an integer, or makes zero or infinity of a number.
func floatOf[T float32 | float64](bits int) func(connect.Value) (T, *misfit) {
	return func(v connect.Value) (T, *misfit) {
		if f := v.Float(); v.Type() == connect.TypeFloat32 || v.Type() == connect.TypeFloat64 && (bits == 64 || math.IsNaN(f) || math.IsInf(f, 0)) {
			return T(f), nil
		}
		number, why := exactOf(v)
		if why != nil {
			return 0, why
		}
		f, err := strconv.ParseFloat(number.Text(), bits)
		if digits, _ := number.Decimal(); err != nil || f == 0 && digits.Sign() != 0 {
			return 0, outOfRange()
		}
		if !strings.ContainsAny(number.Text(), ".eE") && strconv.FormatFloat(f, 'f', 0, 64) != number.Text() {
			return 0, tooPrecise()
		}
		return T(f), nil
	}
}
