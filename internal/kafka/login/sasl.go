// Package login turns the SASL keys of a Java Kafka client into a mechanism that
// both of connectd's clients log in with.
//
// A mechanism is safe for concurrent use and owns no goroutine: it renews its
// credentials during a login. Its errors are transient when the server that
// issues credentials is away, and fatal when that server refuses.
package login

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/connectd-io/connectd/connect"
)

// SASL is how a client logs in.
type SASL struct {
	Mechanism string         `key:"sasl.mechanism" doc:"PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER."`
	JAAS      connect.Secret `key:"sasl.jaas.config" doc:"The login module and its options, such as username and password."`

	TokenURL     string         `key:"sasl.oauthbearer.token.endpoint.url" doc:"Where OAUTHBEARER gets tokens: an OAuth token endpoint, or a file: URL of a file that holds one."`
	OAuthID      string         `key:"sasl.oauthbearer.client.credentials.client.id" doc:"The OAuth client; the JAAS option clientId unless set."`
	OAuthSecret  connect.Secret `key:"sasl.oauthbearer.client.credentials.client.secret" doc:"Its secret; the JAAS option clientSecret unless set."`
	OAuthScope   string         `key:"sasl.oauthbearer.scope" doc:"The scope to ask for; the JAAS option scope unless set."`
	URLEncode    bool           `key:"sasl.oauthbearer.header.urlencode" default:"false" doc:"URL-encodes the client and its secret in the Authorization header."`
	LoginHandler string         `key:"sasl.login.callback.handler.class" doc:"Refused unless it is Kafka's OAuthBearerLoginCallbackHandler, whose work is built in."`
}

// The keys that say who logs in, and how.
const (
	MechanismKey   = "sasl.mechanism"
	JAASKey        = "sasl.jaas.config"
	TokenURLKey    = "sasl.oauthbearer.token.endpoint.url"
	OAuthIDKey     = "sasl.oauthbearer.client.credentials.client.id"
	OAuthSecretKey = "sasl.oauthbearer.client.credentials.client.secret"

	supportedMechanisms = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER"
)

var (
	loginModules = map[string]string{
		"PLAIN": "PlainLoginModule", "SCRAM-SHA-256": "ScramLoginModule", "SCRAM-SHA-512": "ScramLoginModule", "OAUTHBEARER": "OAuthBearerLoginModule",
	}
	mechanismName = regexp.MustCompile(`^[A-Z0-9_-]{1,20}$`) // RFC 4422
)

func refuse(key, format string, args ...any) []connect.Problem {
	return []connect.Problem{{Key: key, Message: fmt.Sprintf(format, args...)}}
}

// authFailure is fatal. It wraps no cause, since the clients retry whatever holds a network error.
func authFailure(format string, args ...any) error {
	return &connect.Error{Type: connect.ErrorAuth, Message: fmt.Sprintf(format, args...)}
}

// NewMechanism returns the mechanism that both clients use. It calls no server.
func (s SASL) NewMechanism() (sasl.Mechanism, []connect.Problem) {
	name := strings.ToUpper(s.Mechanism)
	module, supported := loginModules[name]
	switch {
	case name == "":
		return nil, refuse(MechanismKey, "is required with SASL, since Java's default, GSSAPI, is not supported; set %s", supportedMechanisms)
	case !supported && mechanismName.MatchString(name):
		return nil, refuse(MechanismKey, "is %s, which is not supported; use %s", name, supportedMechanisms)
	case !supported:
		return nil, refuse(MechanismKey, "must be %s", supportedMechanisms)
	case s.LoginHandler != "" && !strings.HasSuffix(s.LoginHandler, ".OAuthBearerLoginCallbackHandler"):
		return nil, refuse("sasl.login.callback.handler.class", "names a Java class, which connectd cannot run; remove it, and give the credentials in %s", JAASKey)
	}
	var entry jaasEntry
	if s.JAAS != "" {
		var err error
		if entry, err = parseJAAS(string(s.JAAS)); err != nil {
			return nil, refuse(JAASKey, "%v", err)
		}
		// Java takes either of the two password modules for either kind of mechanism.
		given := entry.module[strings.LastIndex(entry.module, ".")+1:]
		if takesPassword := given == "PlainLoginModule" || given == "ScramLoginModule"; given != module && (!takesPassword || name == "OAUTHBEARER") {
			return nil, refuse(JAASKey, "must name Kafka's %s, since %s is %s", module, MechanismKey, name)
		}
	}
	if name == "OAUTHBEARER" {
		return s.oauth(entry.options)
	}
	user, password := entry.options["username"], entry.options["password"]
	if user == "" || password == "" {
		return nil, refuse(JAASKey, `must give a user for %s, as in: %s required username="..." password="...";`, name, module)
	}
	auth := scram.Auth{User: user, Pass: password, IsToken: strings.EqualFold(entry.options["tokenauth"], "true")}
	switch name {
	case "SCRAM-SHA-256":
		return auth.AsSha256Mechanism(), nil
	case "SCRAM-SHA-512":
		return auth.AsSha512Mechanism(), nil
	}
	return plain.Auth{User: user, Pass: password}.AsMechanism(), nil
}
