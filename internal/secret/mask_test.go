package secret_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/internal/secret"
)

func masker() secret.Masker {
	p, _ := secret.NewProviders(props{"config.providers": "file"})
	return secret.Masker{Providers: p, Keys: []connect.Key{
		{Name: "connection.user", Type: "STRING"}, {Name: "connection.<property>", Type: "PASSWORD"}, {Name: "hook", Aliases: []string{"old.hook"}, Type: "PASSWORD"},
	}}
}

func TestMask(t *testing.T) {
	const same, hidden = "", secret.Hidden
	for _, tt := range []struct{ key, value, want string }{
		{"hook", "https://h/canary", hidden},
		{"old.hook", "canary", hidden},
		{"connection.options", "canary", hidden},
		{"connection.user", "app", same},
		{"hook", "", same},
		{"hook", "${file:/a:b}", same},
		{"hook", "canary${file:/a:b}", hidden},
		{"hook", "${canary:x}", hidden},

		{"errors.sink.connection.password", "canary", hidden},
		{"consumer.override.sasl.jaas.config", "canary", hidden},
		{"value.converter.basic.auth.user.info", "u:canary", hidden},
		{"aws.secretAccessKey", "canary", hidden},
		{"API_KEY", "canary", hidden},
		{"splunk.hec.token", "canary", hidden},
		{"db.PWD", "canary", hidden},
		{"headers", "Authorization: Bearer canary", hidden},
		{"pem", "-----BEGIN PRIVATE KEY-----canary", hidden},
		{"sf.token.endpoint", "https://h/token", same},
		{"key.converter", "StringConverter", same},
		{"query", "select 1 from t where token=5", same},

		{"connection.url", "postgres://app@h:5432/db?sslmode=require", same},
		{"connection.url", "postgres://app:canary@h:5432/db", "postgres://app:[hidden]@h:5432/db"},
		{"connection.url", "postgres://app:ca@na/r?y#@h/db", "postgres://app:[hidden]@h/db"},
		{"connection.url", "postgres://app:ca&na=ry@h/db", "postgres://app:[hidden]@h/db"},
		{"connection.url", "jdbc:postgresql://h:1,[::1]:2/db?user=me@srv&password=can;ary&ssl=true", "jdbc:postgresql://h:1,[::1]:2/db?user=me@srv&password=[hidden]&ssl=true"},
		{"connection.url", "postgres://h/db?pass%77ord=canary&sslpassword=canary", "postgres://h/db?pass%77ord=[hidden]&sslpassword=[hidden]"},
		{"connection.url", "jdbc:sqlserver://h;Password=can&ary;db=x", "jdbc:sqlserver://h;Password=[hidden];db=x"},
		{"connection.url", "jdbc:sqlserver://h;password={can;ary}", "jdbc:sqlserver://h;password=[hidden]"},
		{"connection.url", "jdbc:oracle:thin:scott/canary@h", hidden},
		{"connection.url", "postgres://${file:/a:user}:${file:/a:password}@h/db", same},
		{"errors.sink.connection.url", "postgres://${file:/a:user}:canary@h/db", "postgres://${file:/a:user}:[hidden]@h/db"},
		{"registry", "http://a:canary@h1, https://:canary@h2", "http://a:[hidden]@h1, https://:[hidden]@h2"},
	} {
		if tt.want == same {
			tt.want = tt.value
		}
		if got := masker().Mask(props{tt.key: tt.value})[tt.key]; got != tt.want {
			t.Errorf("%s=%s is shown as %q, want %q", tt.key, tt.value, got, tt.want)
		}
	}
}

func TestUnmask(t *testing.T) {
	stored := props{
		"connector.class": "A", "topics": "t", "connection.url": "postgres://app:one@h/db", "connection.password": "two",
		"errors.sink.host": "e", "errors.sink.password": "three",
	}
	for _, tt := range []struct {
		name    string
		changes props
		refused string // the keys, in order
	}{
		{"nothing changed", nil, ""},
		{"other topics", props{"topics": "u"}, ""},
		{"a new password", props{"connection.password": "new"}, ""},
		{"the mask in ordinary text", props{"replacement": "was [hidden]"}, ""},
		{"a new host with its secrets", props{"errors.sink.host": "x", "errors.sink.password": "new"}, ""},
		{"a new host in the URL", props{"connection.url": "postgres://app:[hidden]@x/db"}, "connection.url connection.password"},
		{"a new URL beside a kept password", props{"connection.url": "postgres://x/db"}, "connection.password"},
		{"a new host for the error sink", props{"errors.sink.host": "x"}, "errors.sink.password"},
		{"TLS turned off", props{"connection.sslmode": "disable"}, "connection.password connection.url"},
		{"another plugin", props{"connector.class": "B"}, "connection.password connection.url"},
		{"a mask moved to another key", props{"label": "[hidden]"}, "label"},
		{"a masked URL moved to another key", props{"label": "postgres://app:[hidden]@h/db"}, "label connection.password connection.url"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			given, want := masker().Mask(stored), maps.Clone(stored)
			maps.Copy(given, tt.changes)
			maps.Copy(want, tt.changes)
			got, problems := masker().Unmask(given, stored)
			var refused []string
			for _, p := range problems {
				refused = append(refused, p.Key)
			}
			if strings.Join(refused, " ") != tt.refused || tt.refused == "" && !maps.Equal(got, want) {
				t.Errorf("config = %v, problems = %v; want %q refused", got, problems, tt.refused)
			}
		})
	}
}

func TestAKeptSecretFollowsNoOtherChangeOfDestination(t *testing.T) {
	for _, tt := range []struct {
		secretKey, key, to string
		refused            bool
	}{
		{"sf.consumer.secret", "sf.pubsub.plaintext", "true", true},
		{"value.converter.password", "value.converter", "Other", true},
		{"errors.sink.output.key.converter.password", "errors.sink.output.key.converter", "Other", true},
		{"transforms.a.password", "transforms.a.type", "Other", true},
		{"predicates.a.password", "predicates.a.type", "Other", true},
		{"transforms.secret.password", "transforms.secret.host", "x", true},
		{"db.password", "db.dsn", "x:5432/db", true},
		{"db.password", "db.connection.string", "Server=x", true},
		{"db.password", "credentials.server", "x", true},

		{"db.password", "value.converter", "Other", false},
		{"db.password", "transforms.a.type", "Other", false},
		{"db.password", "ssl.keystore.password", "new", false},
		{"db.password", "connection.sslpassword", "new", false},
		{"transforms.a.password", "transforms.a.target.type", "unix", false},
	} {
		_, problems := masker().Unmask(props{tt.secretKey: secret.Hidden, tt.key: tt.to}, props{tt.secretKey: "canary", tt.key: "old"})
		if refused := len(problems) > 0; refused != tt.refused {
			t.Errorf("keeping %s with %s=%s: problems = %v, want refused = %v", tt.secretKey, tt.key, tt.to, problems, tt.refused)
		}
	}
}

func FuzzAMaskedURLHidesItsPasswordAndComesBack(f *testing.F) {
	for _, seed := range []string{"", "@", "/?a=", "${file:a:b}", "[hidden]", ";password=", "://", "@h/?a="} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, odd string) {
		stored := props{"connection.url": fmt.Sprintf("postgres://app:canary%scanary@h/db", odd), "other": odd, "password": odd}
		masked := masker().Mask(stored)
		// With both, it may be a whole URL with parameters, or a list of URLs.
		ambiguous := strings.Contains(odd, "@") && strings.Contains(odd, "=") || strings.Contains(odd, "://")
		if strings.Contains(masked["connection.url"], "canary") && !ambiguous {
			t.Errorf("%q is shown as %q", stored["connection.url"], masked["connection.url"])
		}
		if got, problems := masker().Unmask(masked, stored); len(problems) > 0 || !maps.Equal(got, stored) {
			t.Errorf("%q came back as %q, %v", stored, got, problems)
		}
	})
}
