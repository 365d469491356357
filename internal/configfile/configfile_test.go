package configfile

import (
	"encoding/binary"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	cleanProperties = "# orders\nname=café\ntasks.max=2\nauto.create=true\ntopics=a,\\\n  b\ntable.name.format=${topic}\nid=12345678901234567890\n"
	flatJSON        = `{
"name": "café", "tasks.max": 2, "auto.create": true, "topics": "a,b",
"table.name.format": "${topic}", "id": 12345678901234567890
}`
	wrappedJSON = `{"name": " café", "type": "sink", "tasks": [], "config": {
"tasks.max ": "2", "auto.create": "true ", "topics": "a,b",
"table.name.format": "${topic}", "id": "12345678901234567890"
}}`
)

func write(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestEveryWayOfSavingGivesTheSameConfig(t *testing.T) {
	want := map[string]string{
		"name": "café", "tasks.max": "2", "auto.create": "true", "topics": "a,b",
		"table.name.format": "${topic}", "id": "12345678901234567890",
	}
	crlf := func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }
	savings := map[string]func(string) string{
		"as it is":         func(s string) string { return s },
		"CRLF":             crlf,
		"CR":               func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
		"BOM":              func(s string) string { return "\uFEFF" + s },
		"UTF-16LE":         func(s string) string { return inUTF16(binary.LittleEndian, "\uFEFF"+crlf(s)) },
		"UTF-16BE":         func(s string) string { return inUTF16(binary.BigEndian, "\uFEFF"+s) },
		"no final newline": strings.TrimSpace,
		"stray spaces":     strings.NewReplacer("\\\n", "\\\n", "\n", " \t\n  ", "=", " = ").Replace,
	}
	files := map[string]string{
		"a.properties": cleanProperties, "A.PROPERTIES": cleanProperties, "flat.json": flatJSON, "wrapped.Json": wrappedJSON,
	}
	for name, content := range files {
		for saving, save := range savings {
			t.Run(name+" "+saving, func(t *testing.T) {
				got, err := Read(write(t, name, save(content)))
				if err != nil || !maps.Equal(got, want) {
					t.Errorf("Read = %q, %v; want %q", got, err, want)
				}
			})
		}
	}
}

func TestPropertiesFollowJava(t *testing.T) {
	got, err := Read(write(t, "a.properties", "! note \\ \na=1\na=2\nb: x\\\\\nc \\u00e9\nd=last\\"))
	want := map[string]string{"a": "2", "b": `x\`, "c": "é", "d": "last"}
	if err != nil || !maps.Equal(got, want) {
		t.Errorf("Read = %q, %v; want %q", got, err, want)
	}
}

func TestRefusalsNameTheCauseAndNoValue(t *testing.T) {
	for _, tt := range []struct{ name, file, content, want string }{
		{"other extension", "a.yaml", "a: hunter2", "must end in .json or .properties"},
		{"too large", "a.properties", "a=" + strings.Repeat("x", maxBytes), "over 1 MiB"},
		{"Latin-1", "a.properties", "a=1\nb=hunter2\xe9", "line 2 is not UTF-8"},
		{"Latin-1 after a BOM", "a.json", "\uFEFF{\"a\":\"\xe9\"}", "line 1 is not UTF-8"},
		{"UTF-16 with no BOM", "a.properties", inUTF16(binary.LittleEndian, "a=1"), "line 1 is not UTF-8"},
		{"space after a backslash", "a.properties", "a=1\nb=x,\\ \n y", "line 2 has spaces after its last backslash"},
		{"no key", "a.properties", "a=1\n=hunter2", "line 2 has no key"},
		{"Windows path", "a.properties", "a=1\nfile=C:\\users\\hunter2", `line 2 has no key, or a \u`},
		{"surrogates", "a.properties", `a=\uD83D\uDE00`, "write the character itself"},
		{"empty", "a.json", " \n", "the file is empty"},
		{"cut short", "a.json", "{\n\"a\":\"hunter2", "line 2 is not valid JSON: the file ends"},
		{"comment", "a.json", "{\n// note\n}", "line 2 is not valid JSON: remove the comment"},
		{"trailing comma", "a.json", "{\n\"a\":1,\n}", "line 2 is not valid JSON: remove the extra comma"},
		{"bare backslash", "a.json", `{"a":"C:\hunter2"}`, `write a backslash as \\`},
		{"single quotes", "a.json", `{"a":'hunter2'}`, "line 1 is not valid JSON"},
		{"two objects", "a.json", "{}\n{}", "line 2 is not valid JSON"},
		{"deep nesting", "a.json", `{"a":` + strings.Repeat("[", 100_000), "max depth"},
		{"repeated key", "a.json", "{\"a\":1,\n\"a\":2}", `line 2: "a" is set twice`},
		{"repeated but for a space", "a.json", `{"a":1,"a ":2}`, `"a" is set twice`},
		{"not an object", "a.json", `["hunter2"]`, "one JSON object"},
		{"null", "a.json", `{"a":null}`, `"a" is null`},
		{"array", "a.json", `{"config":{"topics":["hunter2"]}}`, `"topics" is an array`},
		{"object", "a.json", `{"errors":{"tolerance":"all"}}`, `"errors" is an object`},
		{"two names", "a.json", `{"name":"a","config":{"name":"b"}}`, `"name" differs`},
		{"key beside config", "a.json", `{"topics":"a","config":{}}`, `"topics" stands beside "config"`},
		{"initial state", "a.json", `{"initial_state":"PAUSED","config":{}}`, "POST /connectors"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			path := write(t, tt.file, tt.content)
			_, err := Read(path)
			if err == nil {
				t.Fatalf("Read succeeded, want an error with %q", tt.want)
			}
			if got := err.Error(); !strings.HasPrefix(got, path+": ") || !strings.Contains(got, tt.want) || strings.Contains(got, "hunter2") {
				t.Errorf("error = %q, want the path, %q and no value", got, tt.want)
			}
		})
	}
}

func TestOverride(t *testing.T) {
	got := map[string]string{"group.id": "file", "listeners": "kept"}
	Override(got, []string{"CONNECT_GROUP_ID= a=b ", "CONNECT_A__B___C_D=1", "CONNECTD_URL=x", "CONNECT_=x", "HOME=/"})
	want := map[string]string{"group.id": "a=b", "listeners": "kept", "a_b-c.d": "1"}
	if !maps.Equal(got, want) {
		t.Errorf("config = %q, want %q", got, want)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{cleanProperties, flatJSON, wrappedJSON, "null", `\u`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, parse := range []func(string) (map[string]string, error){parseJSON, parseProperties} {
			config, _ := parse(text)
			for key, value := range config {
				if key != strings.TrimSpace(key) || value != strings.TrimSpace(value) || !utf8.ValidString(key+value) {
					t.Errorf("parsed %q = %q, want trimmed UTF-8", key, value)
				}
			}
		}
	})
}
