package kafka

import (
	"maps"
	"regexp"
	"strings"
	"testing"
)

func TestParseJAAS(t *testing.T) {
	for text, want := range map[string]props{
		`a.B required;`: {},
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

func TestLoginProblemsNameTheFixAndNoSecret(t *testing.T) {
	const user = `x.ScramLoginModule required username="canary" `
	base := props{"security.protocol": "SASL_SSL", mechanismKey: "scram-sha-256", jaasKey: user + `password="canary";`}
	mustParse(t, base)
	for want, change := range map[string]props{
		"sasl.mechanism: is GSSAPI, which is not supported":            {mechanismKey: "GSSAPI"},
		"sasl.mechanism: is AWS_MSK_IAM, which is not supported":       {mechanismKey: "AWS_MSK_IAM"},
		"sasl.mechanism: is required":                                  {mechanismKey: ""},
		"sasl.mechanism: must be PLAIN":                                {mechanismKey: user},
		"sasl.jaas.config: must give a user":                           {jaasKey: user + ";"},
		"sasl.jaas.config: must end with a semicolon":                  {jaasKey: user + `password="canary"`},
		"sasl.jaas.config: has an unclosed quote":                      {jaasKey: user + `password="canary;`},
		`sasl.jaas.config: has no name="value" at byte 62`:             {jaasKey: user + `password=canary canary;`},
		"sasl.jaas.config: goes on after the semicolon":                {jaasKey: user + `password=canary;canary;`},
		"sasl.jaas.config: must start with a login module":             {jaasKey: "canary"},
		"sasl.jaas.config: must name Kafka's ScramLoginModule":         {jaasKey: "canary required;"},
		"sasl.jaas.config: is longer than 64 KiB":                      {jaasKey: strings.Repeat("canary ", 10_000)},
		"sasl.login.callback.handler.class: names a Java class":        {"sasl.login.callback.handler.class": "com.example.Handler"},
		"sasl.oauthbearer.token.endpoint.url: must be an https:":       {mechanismKey: "OAUTHBEARER", jaasKey: "", tokenURLKey: "https://u:canary@idp.invalid"},
		"sasl.jaas.config: must give clientId and clientSecret":        {mechanismKey: "OAUTHBEARER", jaasKey: "", tokenURLKey: "https://idp.invalid"},
		"ssl.keystore.key: needs ssl.keystore.certificate.chain":       {"ssl.keystore.key": "canary"},
		"ssl.enabled.protocols: must include TLSv1.2 or TLSv1.3":       {"ssl.enabled.protocols": "TLSv1.1"},
		"ssl.truststore.certificates: cannot be set beside ssl.trusts": {"ssl.truststore.certificates": "x", "ssl.truststore.location": "y"},
	} {
		_, problems := ParseSettings(with(base, change))
		if len(problems) != 1 || !strings.HasPrefix(problems[0].String(), want) || strings.Contains(strings.ToLower(problems[0].Message), "canary") {
			t.Errorf("problems = %v, want one that starts %q and holds no secret", problems, want)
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
