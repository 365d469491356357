package sfapi

import (
	"regexp"
	"strings"
	"time"
)

// Layouts in which Salesforce takes temporal values, in UTC.
const (
	DateLayout     = "2006-01-02"
	TimeLayout     = "15:04:05.000Z"
	DateTimeLayout = "2006-01-02T15:04:05.000Z"
)

var (
	namePattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`)
	idPattern   = regexp.MustCompile(`^[A-Za-z0-9]{15}([A-Za-z0-5]{3})?$`)
	soqlEscaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`, "\b", `\b`, "\f", `\f`)
)

// IsName reports whether text can be the API name of an object or a field, and
// so may stand unquoted in SOQL and URLs.
func IsName(text string) bool { return len(text) <= 255 && namePattern.MatchString(text) }

func checkNames(names ...string) error {
	for _, name := range names {
		if !IsName(name) {
			return fatalf("%q is not a Salesforce API name, which has only letters, digits and underscores", name)
		}
	}
	return nil
}

// Select returns "SELECT fields FROM object". Append conditions whose literals
// come from [Quote] and [DateTime].
func Select(object string, fields ...string) (string, error) {
	if err := checkNames(append([]string{object}, fields...)...); err != nil {
		return "", err
	}
	return "SELECT " + strings.Join(fields, ", ") + " FROM " + object, nil
}

// Quote returns text as a SOQL string literal.
func Quote(text string) string { return "'" + soqlEscaper.Replace(text) + "'" }

// DateTime returns t, cut to the second, as a SOQL literal.
func DateTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// ParseDateTime reads RFC 3339, and REST's form whose offset has no colon.
func ParseDateTime(text string) (time.Time, bool) {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t, err = time.Parse("2006-01-02T15:04:05Z0700", text)
	}
	return t.UTC(), err == nil
}

// ParseDate returns midnight UTC of a date.
func ParseDate(text string) (time.Time, bool) {
	t, err := time.Parse(DateLayout, text)
	return t, err == nil
}

// ParseTime returns how long after midnight a time of day is.
func ParseTime(text string) (time.Duration, bool) {
	t, err := time.Parse("2006-01-02 15:04:05", "1970-01-01 "+strings.TrimSuffix(text, "Z"))
	return time.Duration(t.UnixNano()), err == nil
}

// ID18 returns the 18-character form of a record id, and whether text is an id.
func ID18(text string) (string, bool) {
	const suffixDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZ012345"
	if !idPattern.MatchString(text) {
		return "", false
	}
	if len(text) == 18 {
		return text, true
	}
	id := []byte(text)
	for group := range 3 {
		capitals := 0
		for k, c := range text[5*group : 5*group+5] {
			if 'A' <= c && c <= 'Z' {
				capitals |= 1 << k
			}
		}
		id = append(id, suffixDigits[capitals])
	}
	return string(id), true
}
