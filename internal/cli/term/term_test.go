package term

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

const hostile = "é \"a\"\x1b[2J\r\n\u009b\u202e\x7f\U000e0041"

func TestLineEscapesEveryKindOfArgument(t *testing.T) {
	const want = `é "a"\x1b[2J\r\n\u009b\u202e\x7f\U000e0041\xff` + "\n"
	for _, arg := range []any{hostile + "\xff", errors.New(hostile + "\xff"), Red.Text(hostile + "\xff")} {
		var out strings.Builder
		New(&out).Line("%s", arg)
		if got := out.String(); got != want {
			t.Errorf("Line of a %T = %q, want %q", arg, got, want)
		}
	}
}

func TestColorSurroundsEscapedText(t *testing.T) {
	var out strings.Builder
	Printer{out: &out, colorful: true}.Line("%s %d", Red.Text("a\x1b"), 7)
	if got, want := out.String(), "\x1b[31ma\\x1b\x1b[0m 7\n"; got != want {
		t.Errorf("Line = %q, want %q", got, want)
	}
}

func TestBlockIndentsEveryLine(t *testing.T) {
	var out strings.Builder
	New(&out).Block("> ", "a\r\n\tb\a\n")
	if got, want := out.String(), "> a\n>   b\\a\n"; got != want {
		t.Errorf("Block = %q, want %q", got, want)
	}
}

func TestJSONIsSafeAndKeepsItsMeaning(t *testing.T) {
	var out strings.Builder
	if err := New(&out).JSON(hostile); err != nil {
		t.Fatal(err)
	}
	if got, want := out.String(), `"é \"a\"\u001b[2J\r\n\u009b\u202e\u007f\udb40\udc41"`+"\n"; got != want {
		t.Errorf("JSON = %q, want %q", got, want)
	}
	var decoded string
	if err := json.Unmarshal([]byte(out.String()), &decoded); err != nil || decoded != hostile {
		t.Errorf("decoded = %q, %v; want %q", decoded, err, hostile)
	}
}
