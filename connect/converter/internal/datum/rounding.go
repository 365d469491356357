package datum

import (
	"strconv"
	"strings"

	"github.com/connectd-io/connectd/connect"
)

// MostRounding is the highest rank that [Rounding] gives.
const MostRounding = 2

// Rounding ranks a union's branch by what it would take from an exact number:
// 0 for nothing, 1 for a float64 that rounds it, and 2 for a float32 that does.
func Rounding(branch *connect.Schema, v connect.Value) int {
	if !IsFloat(branch.Type) || !v.Type().IsInt() && v.Type() != connect.TypeDecimal {
		return 0
	}
	bits, rank := 64, 1
	if branch.Type == connect.TypeFloat32 {
		bits, rank = 32, MostRounding
	}
	nearest, _ := strconv.ParseFloat(v.String(), bits) // infinite when out of range
	mantissa, _, _ := strings.Cut(strconv.FormatFloat(nearest, 'e', -1, bits), "e")
	if significant(mantissa) == significant(v.String()) {
		return 0
	}
	return rank
}

func significant(number string) string {
	return strings.Trim(strings.Replace(number, ".", "", 1), "-0")
}
