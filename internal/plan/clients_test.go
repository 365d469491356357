package plan_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/connectd-io/connectd/connect"
)

const (
	workerLogin = `ScramLoginModule required username="worker" password="canary";`
	ownLogin    = `ScramLoginModule required username="own" password="own";`
)

func under(prefix string, settings ...props) props {
	all := props{}
	for _, layer := range settings {
		for name, value := range layer {
			all[prefix+name] = value
		}
	}
	return all
}

func TestCredentialsGoOnlyWhereTheWorkerSendsThem(t *testing.T) {
	secured := props{
		"bootstrap.servers": "a:1,b:2", "security.protocol": "SASL_SSL", "sasl.mechanism": "SCRAM-SHA-256", "sasl.jaas.config": workerLogin,
		"sasl.oauthbearer.client.credentials.client.secret": "canary", "sasl.oauthbearer.token.endpoint.url": "file:///worker/token",
		"ssl.keystore.location": "/worker/key", "ssl.keystore.password": "canary", "ssl.key.password": "canary", "ssl.truststore.location": "/worker/trust",
	}
	for _, workerPrefix := range []string{"", "producer."} {
		c := catalog(t, under("", under(workerPrefix, secured), props{
			"connector.client.allowed.paths": "/shared", "connector.client.allowed.token.urls": "https://idp.invalid",
		}))
		for _, tt := range []struct {
			overrides  props
			login, key bool // whether the worker's are kept
		}{
			{props{"compression.type": "lz4"}, true, true},
			{props{"bootstrap.servers": " b:2, SASL_SSL://a:1", "security.protocol": "SASL_SSL"}, true, true},
			{props{"bootstrap.servers": "a:1,b:2,c:3"}, false, false},
			{props{"bootstrap.servers": ""}, false, false},
			{props{"security.protocol": "SASL_PLAINTEXT"}, false, false},
			{props{"ssl.endpoint.identification.algorithm": ""}, false, false},
			{props{"ssl.truststore.certificates": "PEM"}, false, false},
			{props{"ssl.truststore.location": "/shared/trust"}, false, false},
			{props{"sasl.mechanism": "PLAIN"}, false, true},
			{props{"sasl.oauthbearer.token.endpoint.url": "https://idp.invalid"}, false, true},
			{props{"ssl.keystore.location": "/shared/key"}, true, false},
		} {
			config := sink(nil)
			maps.Copy(config, under("producer.override.", tt.overrides))
			if !tt.login {
				if _, err := c.Plan(config); err == nil || !strings.Contains(err.Error(), "producer.override.sasl.jaas.config") || !strings.Contains(err.Error(), "not inherited") {
					t.Errorf("%v over %q: error %v, want one that asks for a login", tt.overrides, workerPrefix, err)
				}
				config["producer.override.sasl.jaas.config"] = ownLogin
			}
			got := mustPlan(t, c, config).ProducerClient
			login := got.JAAS == workerLogin || got.OAuthSecret != ""
			key := got.KeyLocation == "/worker/key" || got.KeyStorePassword != "" || got.KeyPassword != ""
			if login != tt.login || key != tt.key || !tt.login && !tt.key && got.TokenURL != "" {
				t.Errorf("%v over %q keeps login %v, key %v, token URL %q; want %v and %v", tt.overrides, workerPrefix, login, key, got.TokenURL, tt.login, tt.key)
			}
		}
	}
}

func refusedKeys(problems []connect.Problem) (keys []string) {
	for _, problem := range problems {
		keys = append(keys, problem.Key)
	}
	return keys
}

func TestOverridePolicy(t *testing.T) {
	const group, protocol, compression = "consumer.override.group.id", "admin.override.security.protocol", "producer.override.compression.type"
	for policy, want := range map[string][]string{"All": nil, "none": {protocol, group, compression}, "Principal": {group, compression}, "Allowlist": {protocol, compression}} {
		c := catalog(t, props{"connector.client.config.override.policy": policy, "connector.client.config.override.allowlist": "group.id"})
		if got := refusedKeys(c.Validate(sink(props{group: "g", protocol: "SSL", compression: "lz4"})).Errors()); !slices.Equal(got, want) {
			t.Errorf("policy %s refuses %v, want %v", policy, got, want)
		}
	}
}

func TestConnectorsNameOnlyAllowedFilesAndURLs(t *testing.T) {
	closed, open := catalog(t, nil), catalog(t, props{"connector.client.allowed.paths": "/shared/", "connector.client.allowed.token.urls": "https://idp.invalid/token"})
	for prefix, base := range map[string]props{
		"consumer.override.": nil,
		"kafka.":             {"connector.class": "KafkaSink", "table.name": "", "kafka.bootstrap.servers": "c:3"},
		"errors.sink.kafka.": {"errors.sink.connector.class": "KafkaSink", "errors.sink.kafka.bootstrap.servers": "c:3"},
	} {
		for _, tt := range []struct {
			key, value string
			allowed    bool
		}{
			{"ssl.truststore.location", "/shared/team/trust.pem", true},
			{"ssl.keystore.location", "/shared-not/key.pem", false},
			{"ssl.keystore.location", "/shared/link/../key.pem", false},
			{"ssl.keystore.location", "shared/key.pem", false},
			{"sasl.jaas.config", `M required ssl.keystore.location="/shared/key";`, true},
			{"sasl.jaas.config", `M required ssl.keystore.location="\57worker/key";`, false},
			{"sasl.oauthbearer.token.endpoint.url", "https://idp.invalid/token", true},
			{"sasl.oauthbearer.token.endpoint.url", "https://idp.invalid/token/../other", false},
			{"sasl.oauthbearer.token.endpoint.url", "file:///shared/token", false},
		} {
			config, refusal := sink(under("", base, props{prefix + tt.key: tt.value})), []string{prefix + tt.key}
			if got := refusedKeys(closed.Validate(config).Errors()); !slices.Equal(got, refusal) {
				t.Errorf("%s=%s with no allowance: refused %v, want %v", prefix+tt.key, tt.value, got, refusal)
			}
			if tt.allowed {
				refusal = nil
			}
			if got := refusedKeys(open.Validate(config).Errors()); !slices.Equal(got, refusal) {
				t.Errorf("%s=%s: refused %v, want %v", prefix+tt.key, tt.value, got, refusal)
			}
		}
	}
	selfMade := sink(props{"connector.class": "KafkaSink", "connector.client.allowed.paths": "/", "kafka.bootstrap.servers": "c:3", "kafka.ssl.keystore.location": "/key"})
	if got := refusedKeys(closed.Validate(selfMade).Errors()); !slices.Equal(got, []string{"connector.client.allowed.paths", "kafka.ssl.keystore.location"}) {
		t.Errorf("a connector's own allowance: refused %v, want it and the file", got)
	}
}

func TestReportKnowsClientSecretsUnderEveryPrefix(t *testing.T) {
	want := props{
		"producer.override.sasl.jaas.config": "PASSWORD", "consumer.override.ssl.keystore.key": "PASSWORD", "admin.override.ssl.key.password": "PASSWORD",
		"kafka.sasl.jaas.config": "PASSWORD", "errors.sink.kafka.sasl.oauthbearer.client.credentials.client.secret": "PASSWORD",
		"producer.override.sasl.mechanism": "STRING",
	}
	keys := catalog(t, nil).Validate(sink(want)).Keys
	for name, kind := range want {
		if i := slices.IndexFunc(keys, func(k connect.Key) bool { return k.Matches(name) }); i < 0 || keys[i].Type != kind {
			t.Errorf("the first key that matches %s is not a %s", name, kind)
		}
	}
}
