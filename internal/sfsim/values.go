package sfsim

import (
	"cmp"
	"encoding/base64"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
)

// Row holds a record's values by field name, as text: "true", "12.5",
// "2024-01-31", "2024-01-31T09:30:00.000Z", "23:00:00.000Z". A row that is read
// has no key for a null field. In a row that is written, "" clears the field.
type Row map[string]string

const (
	dateTimeLayout     = "2006-01-02T15:04:05.000Z"
	restDateTimeLayout = "2006-01-02T15:04:05.000-0700"
	base62             = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
)

var (
	// layouts holds what each temporal type accepts. The first is how it is stored.
	layouts = map[Type][]string{
		Date:     {time.DateOnly},
		DateTime: {dateTimeLayout, time.RFC3339, "2006-01-02T15:04:05-0700"},
		Time:     {"15:04:05.000Z", "15:04:05Z", time.TimeOnly},
	}
	decimalPattern = regexp.MustCompile(`^[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([eE][-+]?\d{1,3})?$`)
	emailPattern   = regexp.MustCompile(`^[^@\s]+@[^@\s]+\.[^@\s]+$`)
	idPattern      = regexp.MustCompile(`^[0-9A-Za-z]{15}([0-5A-Za-z]{3})?$`)
)

// canonical returns the one spelling under which a value is stored, or false if text is not of the type.
func (t Type) canonical(text string) (string, bool) {
	switch {
	case text == "":
		return "", true
	case t == Boolean:
		value, err := strconv.ParseBool(text)
		return strconv.FormatBool(value), err == nil
	case t == Int || t == Long:
		value, err := strconv.ParseInt(text, 10, 64)
		return strconv.FormatInt(value, 10), err == nil && (t == Long || value == int64(int32(value)))
	case t.isDecimal():
		if !decimalPattern.MatchString(text) {
			return "", false
		}
		return strings.TrimSuffix(strings.TrimRight(decimal(text).FloatString(18), "0"), "."), true
	case t.isTemporal():
		at, ok := t.parseTime(text)
		if t == DateTime {
			at = at.Truncate(time.Second)
		}
		return at.Format(layouts[t][0]), ok
	case t == Base64:
		_, err := base64.StdEncoding.DecodeString(text)
		return text, err == nil
	case t.isID() && len(text) == 15 && idPattern.MatchString(text):
		return withCaseSuffix(text), true
	}
	return text, true
}

func (t Type) parseTime(text string) (time.Time, bool) {
	for _, layout := range layouts[t] {
		if at, err := time.Parse(layout, text); err == nil {
			return at.UTC(), true
		}
	}
	return time.Time{}, false
}

func decimal(text string) *big.Rat {
	value := new(big.Rat)
	value.SetString(text)
	return value
}

// text spells a stored value as CSV and JSON do: a whole decimal gains ".0".
func (t Type) text(value string) string {
	if t.isDecimal() && value != "" && !strings.Contains(value, ".") {
		return value + ".0"
	}
	return value
}

// key is equal for values that Salesforce takes to be the same.
func (f *field) key(value string) string {
	if f.Type.isText() && !f.CaseSensitive {
		return strings.ToLower(value)
	}
	return value
}

// compare orders stored values, nulls first.
func (f *field) compare(a, b string) int {
	if f.Type.isNumber() && a != "" && b != "" {
		return decimal(a).Cmp(decimal(b))
	}
	return cmp.Compare(f.key(a), f.key(b))
}

// check applies the field's own rules to a canonical value that is not null.
func (f *field) check(value string) *apiError {
	choices := []string{value}
	if f.Type == MultiPicklist {
		choices = strings.Split(value, ";")
	}
	whole, _, _ := strings.Cut(strings.TrimLeft(value, "-0"), ".")
	switch {
	case f.Type.isText() && len(value) > f.Length && len(utf16.Encode([]rune(value))) > f.Length:
		return refuse("STRING_TOO_LONG", "%s: data value too large: %s (max length=%d)", f.Name, value, f.Length).on(f.Name)
	case f.Type == Email && !emailPattern.MatchString(value):
		return refuse("INVALID_EMAIL_ADDRESS", "%s: invalid email address: %s", f.Name, value).on(f.Name)
	case f.Type.isDecimal() && len(whole) > f.Precision-f.Scale:
		return refuse("NUMBER_OUTSIDE_VALID_RANGE", "%s: value outside of valid range on numeric field: %s", f.Name, value).on(f.Name)
	case f.Values != nil && slices.ContainsFunc(choices, func(choice string) bool { return !slices.Contains(f.Values, choice) }):
		return refuse("INVALID_OR_NULL_FOR_RESTRICTED_PICKLIST", "%s: bad value for restricted picklist field: %s", f.Name, value).on(f.Name)
	case f.Type == Reference && !idPattern.MatchString(value):
		return malformedID(f.Name, value)
	}
	return nil
}

func malformedID(fieldName, id string) *apiError {
	return refuse("MALFORMED_ID", "%s: id value of incorrect type: %s", fieldName, id).on(fieldName)
}

// makeID spells serial in base 62, so that ids sort by age and some differ only in case.
func makeID(prefix string, serial int) string {
	id := []byte(prefix + "Sm0000000000")
	for i := len(id) - 1; serial > 0; i, serial = i-1, serial/62 {
		id[i] = base62[serial%62]
	}
	return withCaseSuffix(string(id))
}

// serialOf undoes makeID for a well-formed id. It gives -1 for one that makeID did not make.
func serialOf(id string) int {
	serial := 0
	for i := 5; i < 15; i++ {
		serial = serial*62 + strings.IndexByte(base62, id[i])
	}
	if !strings.HasPrefix(makeID(id[:3], serial), id) {
		return -1
	}
	return serial
}

func withCaseSuffix(id string) string {
	var groups [3]byte
	for i := range 15 {
		if 'A' <= id[i] && id[i] <= 'Z' {
			groups[i/5] |= 1 << (i % 5)
		}
	}
	for i, bits := range groups {
		groups[i] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ012345"[bits]
	}
	return id + string(groups[:])
}
