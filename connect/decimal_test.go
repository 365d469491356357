package connect

import (
	"math/big"
	"strings"
	"testing"
)

func TestDecimalKeepsDigitsAndScale(t *testing.T) {
	for _, tt := range []struct {
		unscaled int64
		scale    int
		want     string
	}{{12345, 2, "123.45"}, {-1, 2, "-0.01"}, {0, 3, "0.000"}, {150, 2, "1.50"}, {7, 0, "7"}, {-12, -3, "-12E+3"}, {1, 200_000, "1E-200000"}} {
		v := Decimal(big.NewInt(tt.unscaled), tt.scale)
		if unscaled, scale := v.Decimal(); v.Text() != tt.want || unscaled.Int64() != tt.unscaled || scale != tt.scale {
			t.Errorf("Decimal(%d, %d) = %s, which is %v at scale %d; want %s", tt.unscaled, tt.scale, v, unscaled, scale, tt.want)
		}
	}
}

func TestParseDecimalRefuses(t *testing.T) {
	for _, text := range []string{"", "+1", "01", "1.", ".5", "1e", "NaN", " 1", "1\n", "1e150001", "1e-99999999999999999999", strings.Repeat("9", 150_001)} {
		if _, err := ParseDecimal(text); err == nil || Classify(err).Kind != KindBadRecord {
			t.Errorf("ParseDecimal(%.30q) = %v, want a per-record error", text, err)
		}
	}
}

func FuzzParseDecimal(f *testing.F) {
	for _, seed := range []string{"0", "-0.010", "12345678901234567890.123456789", "1.5E+3", "2e-07"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v, err := ParseDecimal(text)
		if err != nil {
			return
		}
		want, _ := new(big.Rat).SetString(text)
		got, _ := new(big.Rat).SetString(Decimal(v.Decimal()).Text())
		if v.Text() != text || got.Cmp(want) != 0 {
			t.Errorf("%q reads as %s, with the value %v", text, v, got)
		}
	})
}
