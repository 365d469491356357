package kafka

import (
	"strings"
	"testing"

	"github.com/connectd-io/connectd/internal/kafka/login"
)

func TestLoginProblemsNameTheFixAndNoSecret(t *testing.T) {
	const user = `x.ScramLoginModule required username="canary" `
	base := props{"security.protocol": "SASL_SSL", login.MechanismKey: "scram-sha-256", login.JAASKey: user + `password="canary";`}
	mustParse(t, base)
	kerberos := func(options string) props {
		return props{login.MechanismKey: "GSSAPI", login.JAASKey: "x.Krb5LoginModule required " + options + ";"}
	}
	iam := func(options string) props {
		return props{login.MechanismKey: "AWS_MSK_IAM", login.JAASKey: "x.IAMLoginModule required " + options + ";"}
	}
	for want, change := range map[string]props{
		"sasl.mechanism: is DIGEST-MD5, which is not supported":        {login.MechanismKey: "digest-md5"},
		"sasl.jaas.config: must name Krb5LoginModule":                  {login.MechanismKey: "GSSAPI"},
		"sasl.jaas.config: must name IAMLoginModule":                   {login.MechanismKey: "AWS_MSK_IAM"},
		"sasl.jaas.config: must give a keytab":                         {login.MechanismKey: "", login.JAASKey: ""},
		"sasl.jaas.config: must give keyTab and principal":             kerberos(`useKeyTab=true principal=canary`),
		"sasl.kerberos.service.name: is required":                      kerberos(`useTicketCache=true`),
		"sasl.kerberos.service.name: differs":                          with(kerberos(`useTicketCache=true serviceName=a`), props{login.KerberosServiceKey: "b"}),
		"sasl.kerberos.kinit.cmd: has no effect":                       {"sasl.kerberos.kinit.cmd": "/usr/bin/kinit"},
		"sasl.client.callback.handler.class: has no effect":            {"sasl.client.callback.handler.class": "com.example.Handler"},
		"sasl.jaas.config: is required for AWS IAM":                    {login.MechanismKey: "AWS_MSK_IAM", login.JAASKey: ""},
		"sasl.jaas.config: must give both awsRoleAccessKeyId":          iam(`awsRoleArn=a awsRoleSecretAccessKey=canary`),
		"sasl.jaas.config: gives keys to assume a role with":           iam(`awsRoleAccessKeyId=canary awsRoleSecretAccessKey=canary`),
		"sasl.jaas.config: turns awsAddDefaultProviders off":           iam(`awsAddDefaultProviders=false`),
		"sasl.jaas.config: has an awsStsRegion that is not":            iam(`awsRoleArn=a awsStsRegion="canary.invalid/"`),
		"sasl.jaas.config: names a Java class as awsMskRegion":         iam(`awsMskRegionProvider=canary`),
		"sasl.jaas.config: gives awsProfileName, so awsRoleArn":        iam(`awsProfileName=p awsRoleArn=a`),
		"sasl.mechanism: is required":                                  {login.MechanismKey: ""},
		"sasl.mechanism: must be PLAIN":                                {login.MechanismKey: user},
		"sasl.jaas.config: must give a user":                           {login.JAASKey: user + ";"},
		"sasl.jaas.config: must end with a semicolon":                  {login.JAASKey: user + `password="canary"`},
		"sasl.jaas.config: has an unclosed quote":                      {login.JAASKey: user + `password="canary;`},
		`sasl.jaas.config: has no name="value" at byte 62`:             {login.JAASKey: user + `password=canary canary;`},
		"sasl.jaas.config: goes on after the semicolon":                {login.JAASKey: user + `password=canary;canary;`},
		"sasl.jaas.config: must start with a login module":             {login.JAASKey: "canary"},
		"sasl.jaas.config: must name ScramLoginModule":                 {login.JAASKey: "canary required;"},
		"sasl.jaas.config: is longer than 64 KiB":                      {login.JAASKey: strings.Repeat("canary ", 10_000)},
		"sasl.login.callback.handler.class: names a Java class":        {"sasl.login.callback.handler.class": "com.example.Handler"},
		"sasl.oauthbearer.token.endpoint.url: must be an https:":       {login.MechanismKey: "OAUTHBEARER", login.JAASKey: "", login.TokenURLKey: "https://u:canary@idp.invalid"},
		"sasl.jaas.config: must give clientId and clientSecret":        {login.MechanismKey: "OAUTHBEARER", login.JAASKey: "", login.TokenURLKey: "https://idp.invalid"},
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
