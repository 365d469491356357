package login

import (
	"maps"
	"regexp"
	"strings"
	"testing"
)

type props = map[string]string

func TestParseJAAS(t *testing.T) {
	for text, want := range map[string]props{
		`a.B required;`: {},
		"\uFEFFa.B\u00a0required\u00a0keyTab=\"a\u00a0b\";":          {"keyTab": "a\u00a0b"},
		`a.B required username="u" password='p';`:                    {"username": "u", "password": "p"},
		"a.B\tREQUIRED\r\n  username = $ConnectionString\r\n ; ":     {"username": "$ConnectionString"},
		`a.B optional /* x="1"; */ password="a=b;c//d/*e*/'" ; // f`: {"password": "a=b;c//d/*e*/'"},
		`a.B required password="\"\\\n\101\q é" empty="" mark=";";`:  {"password": "\"\\\nAq é", "empty": "", "mark": ";"},
	} {
		if got, err := parseJAAS(text); err != nil || got.module != "a.B" || !maps.Equal(got.options, want) {
			t.Errorf("parseJAAS(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
}

func FuzzParseJAAS(f *testing.F) {
	f.Add(`a.B required username="u" /* c */ password='\101';`)
	f.Add("a required x=\"\\")
	digits, fixed := regexp.MustCompile(`\d+`), map[string]bool{}
	for _, bad := range []string{"", `"`, "a required", "a required b;", "a required;b", strings.Repeat(" ", longestJAAS+1)} {
		_, err := parseJAAS(bad)
		fixed[digits.ReplaceAllString(err.Error(), "")] = true
	}
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := parseJAAS(text); err != nil && !fixed[digits.ReplaceAllString(err.Error(), "")] {
			t.Errorf("error %q is not one of the fixed texts", err)
		}
		entry, err := parseJAAS(`m required password="` + quote(text) + `";`)
		if len(text) < longestJAAS/4 && (err != nil || entry.options["password"] != text) {
			t.Errorf("password %q is read as %q, error %v", text, entry.options["password"], err)
		}
	})
}
