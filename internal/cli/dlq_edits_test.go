package cli

import (
	"fmt"
	"strings"
	"testing"
)

func TestEditsAreRefusedByLine(t *testing.T) {
	const good = `{"id":"0-1","value":"v"}` + "\n"
	for text, want := range map[string]string{
		"\r\n":                              "it has no letters",
		good + "\n" + good:                  "line 3 has the same id as line 1",
		good + `{"id":"0-2",`:               "line 2 is not JSON",
		`{"id":"0-1","vaule":"v"}`:          `unknown field "vaule"`,
		`{"value":"v"}`:                     "line 1 has no id",
		"{\"id\":\"0-1\",\"key\":\"\xe9\"}": "line 1 is not UTF-8",
		`{"id":"0-1","value":"` + strings.Repeat("v", maxEditBytes) + `"}`: "use --id",
	} {
		if _, err := parseEdits(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error for %.60q = %v, want %s", text, err, want)
		}
	}
}

func TestLongExportMakesSeveralJobs(t *testing.T) {
	var text strings.Builder
	for i := range 5 {
		fmt.Fprintf(&text, `{"id":"0-%d","value":"%s"}`+"\n", i, strings.Repeat("v", maxEditBytes*2/5))
	}
	if parts, err := parseEdits(strings.NewReader(text.String())); err != nil || len(parts) != 3 || parts[2][0].ID != "0-4" {
		t.Errorf("%d parts, %v; want 2, 2 and 1 lines", len(parts), err)
	}
}
