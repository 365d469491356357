package login

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/internal/keystore"
)

const (
	tokenTimeout       = 10 * time.Second
	largestTokenAnswer = 1 << 20
)

// An endpoint may echo the request, so only these words of its answer are shown (RFC 6749, section 5.2).
var oauthErrors = []string{"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type", "invalid_scope"}

// A tokenSource gets tokens by the client credentials grant.
type tokenSource struct {
	endpoint  *url.URL
	id, scope string
	secret    connect.Secret
	tls       keystore.Config
	token     renewing[connect.Secret]
}

func (s SASL) oauth(options map[string]string) (sasl.Mechanism, []connect.Problem) {
	endpoint, err := url.Parse(s.TokenURL)
	if err != nil || !slices.Contains([]string{"https", "http", "file"}, endpoint.Scheme) || endpoint.User != nil {
		return nil, refuse(TokenURLKey, "must be an https:, http: or file: URL with no user in it, since %s is OAUTHBEARER", MechanismKey)
	}
	source := &tokenSource{
		endpoint: endpoint, scope: cmp.Or(s.OAuthScope, options["scope"]),
		id: cmp.Or(s.OAuthID, options["clientId"]), secret: cmp.Or(s.OAuthSecret, connect.Secret(options["clientSecret"])),
	}
	if endpoint.Scheme != "file" && (source.id == "" || source.secret == "") {
		return nil, refuse(JAASKey, "must give clientId and clientSecret for OAUTHBEARER, unless %s and %s are set", OAuthIDKey, OAuthSecretKey)
	}
	if s.URLEncode {
		source.id, source.secret = url.QueryEscape(source.id), connect.Secret(url.QueryEscape(string(source.secret)))
	}
	// As in Java, the endpoint's TLS settings are options of the login module.
	var problems []connect.Problem
	source.tls, problems = connect.ParseConfig[keystore.Config](keystore.KeepEmpty(options))
	for _, problem := range append(problems, source.tls.Problems()...) {
		if !problem.Warning {
			return nil, refuse(JAASKey, "has a bad option %s", problem)
		}
	}
	extensions := map[string]string{}
	for name, value := range options {
		if name, ok := strings.CutPrefix(name, "extension_"); ok {
			extensions[name] = value
		}
	}
	return oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
		token, err := source.current(ctx)
		return oauth.Auth{Token: string(token), Extensions: extensions}, err
	}), nil
}

func (s *tokenSource) current(ctx context.Context) (connect.Secret, error) {
	if s.endpoint.Scheme == "file" {
		token, err := os.ReadFile(s.endpoint.Path)
		if err != nil {
			return "", authFailure("%s: %v", TokenURLKey, err)
		}
		return connect.Secret(strings.TrimSpace(string(token))), nil
	}
	return s.token.get(ctx, s.fetch)
}

func (s *tokenSource) fetch(ctx context.Context) (token connect.Secret, life time.Duration, err error) {
	status, body, err := s.post(ctx)
	if err != nil {
		return "", 0, err
	}
	var answer struct {
		Token   string      `json:"access_token"`
		Seconds json.Number `json:"expires_in"`
		Error   string      `json:"error"`
	}
	_ = json.Unmarshal(body, &answer) // an answer that is not JSON has no token, which is told below
	said := fmt.Sprintf("the token endpoint at %s answered HTTP %d", s.endpoint.Host, status)
	if slices.Contains(oauthErrors, answer.Error) {
		said += " (" + answer.Error + ")"
	}
	switch {
	case status >= 500, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout:
		return "", 0, connect.Transient(errors.New(said))
	case status != http.StatusOK || answer.Token == "":
		return "", 0, authFailure("%s, with no token; check the client's id, secret and scope, and %s", said, TokenURLKey)
	}
	var claims jwt.RegisteredClaims
	if _, _, err := jwt.NewParser().ParseUnverified(answer.Token, &claims); err == nil && claims.ExpiresAt != nil {
		life = time.Until(claims.ExpiresAt.Time) // what the broker goes by
	} else if seconds, err := answer.Seconds.Int64(); err == nil {
		life = time.Duration(min(seconds, 365*24*3600)) * time.Second
	}
	return connect.Secret(answer.Token), life, nil
}

func (s *tokenSource) post(ctx context.Context) (status int, body []byte, err error) {
	config, err := s.tls.Client()
	if err != nil {
		return 0, nil, authFailure("%s, option %v", JAASKey, err)
	}
	form := url.Values{"grant_type": {"client_credentials"}}
	if s.scope != "" {
		form.Set("scope", s.scope)
	}
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.endpoint.String(), strings.NewReader(form.Encode()))
	if err != nil {
		return 0, nil, err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	req.Header.Set("Accept", "application/json")
	req.SetBasicAuth(s.id, string(s.secret))

	// A bare transport follows no redirect, which could lead off the allowed URLs.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true}
	resp, err := transport.RoundTrip(req)
	if err == nil {
		defer resp.Body.Close()
		status = resp.StatusCode
		body, err = io.ReadAll(io.LimitReader(resp.Body, largestTokenAnswer))
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return 0, nil, authFailure("the certificate of the token endpoint at %s is not trusted (%v); give its authority as the option ssl.truststore.location in %s",
			s.endpoint.Host, untrusted.Err, JAASKey)
	}
	if err != nil {
		return 0, nil, connect.Transient(fmt.Errorf("reach the token endpoint at %s: %w", s.endpoint.Host, err))
	}
	return status, body, nil
}
