package connect

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// maxDecimalDigits bounds the text and the exponent of a decimal, so that a
// few bytes such as 1e999999999 cannot make anything expand them. It is a
// little over what PostgreSQL's numeric holds.
const maxDecimalDigits = 150_000

func isJSONNumber(text string) bool {
	raw := jsontext.Value(text)
	return raw.Kind() == '0' && raw.IsValid() && len(strings.TrimSpace(text)) == len(text)
}

// Decimal returns the exact number unscaled × 10^-scale.
func Decimal(unscaled *big.Int, scale int) Value {
	text := unscaled.String()
	switch {
	case scale < 0 || scale > maxDecimalDigits:
		text = fmt.Sprintf("%sE%+d", text, -scale)
	case scale > 0:
		digits := strings.TrimPrefix(text, "-")
		sign := text[:len(text)-len(digits)]
		digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
		text = sign + digits[:len(digits)-scale] + "." + digits[len(digits)-scale:]
	}
	return textValue(TypeDecimal, text)
}

// ParseDecimal reads a number in JSON's syntax, of at most 150,000 digits, and
// keeps its spelling.
func ParseDecimal(text string) (Value, error) {
	if len(text) <= maxDecimalDigits && !isJSONNumber(text) {
		return Value{}, BadRecordf("not a decimal number")
	}
	return boundedDecimal(text)
}

func boundedDecimal(number string) (Value, error) {
	_, exponent, err := cutExponent(number)
	if err != nil || len(number) > maxDecimalDigits || exponent > maxDecimalDigits || exponent < -maxDecimalDigits {
		return Value{}, BadRecordf("a number has over %d digits", maxDecimalDigits)
	}
	return textValue(TypeDecimal, number), nil
}

func cutExponent(number string) (mantissa string, exponent int, err error) {
	i := max(strings.IndexByte(number, 'e'), strings.IndexByte(number, 'E'))
	if i < 0 {
		return number, 0, nil
	}
	exponent, err = strconv.Atoi(number[i+1:])
	return number[:i], exponent, err
}

// Decimal returns a decimal as unscaled × 10^-scale.
func (v Value) Decimal() (unscaled *big.Int, scale int) {
	unscaled = new(big.Int)
	if v.typ != TypeDecimal {
		return unscaled, 0
	}
	mantissa, exponent, _ := cutExponent(v.Text()) // both constructors vouch for the syntax
	whole, fraction, _ := strings.Cut(mantissa, ".")
	if n, err := strconv.ParseInt(whole+fraction, 10, 64); err == nil {
		unscaled.SetInt64(n) // several times as fast
	} else {
		unscaled.SetString(whole+fraction, 10)
	}
	return unscaled, len(fraction) - exponent
}
