package krb5

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const sampleConfig = `# Managed by the directory team
[libdefaults]
    default_realm = CORP.TEST
    dns_lookup_kdc = false
    ticket_lifetime = 24h

[realms]
    CORP.TEST = {
        kdc = dc1.corp.test
        auth_to_local_names = {
            kdc = not-a-kdc
        }
        kdc = dc2.corp.test:8888
    }
    DATA.TEST = {
        kdc = [::1]
        kdc = https://proxy.data.test/KdcProxy
    }

[domain_realm]
    .data.test = DATA.TEST
    old.data.test = CORP.TEST
`

const sampleSummary = `CORP.TEST [dc1.corp.test:88 dc2.corp.test:8888], DATA.TEST [[::1]:88], CORP.TEST, DNS false`

// summary looks nothing up.
func summary(c Config) string {
	home, data := c.realmOf("broker.test"), c.realmOf("b1.kafka.data.test")
	return fmt.Sprintf("%s %v, %s %v, %s, DNS %v", home, c.listedKDCs(home), data, c.listedKDCs(data), c.realmOf("old.data.test"), c.findsKDCsInDNS())
}

// loadFiles writes files into one directory, which DIR stands for, and loads krb5.conf from there.
func loadFiles(t *testing.T, files map[string]string) (Config, error) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(strings.ReplaceAll(text, "DIR", dir)), 0o600))
	}
	t.Setenv("KRB5_CONFIG", filepath.Join(dir, "krb5.conf"))
	return LoadConfig()
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func TestConfigAsPeopleSaveIt(t *testing.T) {
	for name, changes := range map[string][]string{
		"clean":                     nil,
		"CRLF":                      {"\n", "\r\n"},
		"CR":                        {"\n", "\r"},
		"a BOM before a section":    {"# Managed by the directory team\n", "\uFEFF"},
		"tabs and trailing spaces":  {"    ", "\t", "\n", "  \n"},
		"spaces from a web page":    {" ", "\u00a0"},
		"no spaces":                 {" = ", "="},
		"other letter case":         {"[realms]", "[Realms]", "default_realm", "DEFAULT_REALM", "false", "No", ".data.test =", ".DATA.test ="},
		"comments after values":     {"corp.test\n", "corp.test # main\n", "= CORP.TEST\n", "= CORP.TEST ; ours\n"},
		"a brace on its own line":   {" = {", " =\n{"},
		"quotes":                    {"= CORP.TEST", `= "CORP.TEST"`},
		"final values":              {"default_realm", "default_realm*", "    }\n", "    }*\n"},
		"KDCs on one line":          {"dc1.corp.test", "tcp/dc1.corp.test, dc2.corp.test:8888", "kdc = dc2.corp.test:8888", ""},
		"a section twice":           {"    DATA.TEST = {", "[realms]\nDATA.TEST = {"},
		"a directory that is gone":  {"# Managed", "includedir DIR/absent\n#"},
		"a later value for one key": {"24h", "24h\ndefault_realm = OTHER.TEST"},
	} {
		c, err := loadFiles(t, map[string]string{"krb5.conf": strings.NewReplacer(changes...).Replace(sampleConfig)})
		if got := summary(c); err != nil || got != sampleSummary {
			t.Errorf("%s: got %s, error %v; want %s", name, got, err, sampleSummary)
		}
	}
}

func TestConfigFollowsIncludes(t *testing.T) {
	const wrong = "[libdefaults]\ndefault_realm = WRONG.TEST"
	c, err := loadFiles(t, map[string]string{
		"krb5.conf": "includedir DIR/conf.d/\n" + wrong, "conf.d/a.conf.rpmsave": wrong, "conf.d/b.conf": "include DIR/site", "site": sampleConfig,
	})
	if got := summary(c); err != nil || got != sampleSummary {
		t.Errorf("got %s, error %v; want %s", got, err, sampleSummary)
	}
}

func TestConfigProblemsNameTheCause(t *testing.T) {
	for want, text := range map[string]string{
		"line 2 of":            "[libdefaults]\ncanary",
		"is unpaired":          "[realms]\nA = {\n[domain_realm]",
		"goes on after":        "[realms]\nA = { kdc = canary }",
		"is not UTF-8 text":    "\xff\xfe[\x00r\x00e\x00",
		"remove the loop":      "include DIR/krb5.conf",
		"no such file":         "include DIR/absent",
		"not a regular file":   "include DIR",
		"of at most 4 MiB":     strings.Repeat("#", largestFile+1),
		"found no krb5.conf a": "",
	} {
		files := map[string]string{"krb5.conf": text}
		if text == "" {
			files = nil
		}
		if _, err := loadFiles(t, files); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "canary") {
			t.Errorf("got %v, want %q and none of the file", err, want)
		}
	}
}

func FuzzConfig(f *testing.F) {
	f.Add(sampleConfig)
	f.Add("include x\n[realms]\nA =\n{\nkdc = ,[\n}*\n}")
	parse := func(text string) (Config, bool) {
		c := Config{map[[3]string][]string{}}
		return c, c.parse("krb5.conf", text, func(string, string) error { return nil }) == nil
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, ok := parse(text)
		c.listedKDCs(c.realmOf(text))
		windows, windowsOK := parse(strings.NewReplacer("\r\n", " \r\n", "\n", " \r\n").Replace(text))
		if ok != windowsOK || !maps.EqualFunc(c.values, windows.values, slices.Equal) {
			t.Errorf("read as %q (%v), and with CRLF as %q (%v)", c.values, ok, windows.values, windowsOK)
		}
	})
}
