package sfsim

import (
	"crypto/rand"
	"crypto/rsa"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

func TestGrants(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	bearer := func(issuer, subject, audience string, life time.Duration) string {
		signed, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims{
			"iss": issuer, "sub": subject, "aud": audience, "exp": time.Now().Add(life).Unix(),
		}).SignedString(key)
		check(t, err)
		return "grant_type=urn:ietf:params:oauth:grant-type:jwt-bearer&assertion=" + signed
	}
	const app, audience = "&client_id=dev&client_secret=dev", "https://login.salesforce.com"
	o := start(t, Options{JWTKey: &key.PublicKey})
	for _, tt := range []struct{ name, form, want string }{
		{"password", "grant_type=password&username=dev&password=dev" + app, ""},
		{"wrong password", "grant_type=password&username=dev&password=x" + app, "invalid_grant"},
		{"wrong id", "grant_type=client_credentials&client_id=x&client_secret=dev", "invalid_client_id"},
		{"no secret", "grant_type=client_credentials&client_id=dev", "invalid_client"},
		{"refresh needs no secret", "grant_type=refresh_token&refresh_token=dev&client_id=dev", ""},
		{"wrong refresh token", "grant_type=refresh_token&refresh_token=x" + app, "invalid_grant"},
		{"unknown grant", "grant_type=x" + app, "unsupported_grant_type"},
		{"assertion", bearer("dev", "dev", audience, time.Hour), ""},
		{"expired assertion", bearer("dev", "dev", audience, -time.Hour), "invalid_grant"},
		{"wrong audience", bearer("dev", "dev", "x", time.Hour), "invalid_grant"},
		{"wrong subject", bearer("dev", "x", audience, time.Hour), "invalid_grant"},
		{"wrong issuer", bearer("x", "dev", audience, time.Hour), "invalid_client_id"},
		{"wrong signature", bearer("dev", "dev", audience, time.Hour) + "AA", "invalid_grant"},
	} {
		got := o.login(tt.form)
		equal(t, tt.name+": error", got["error"], tt.want)
		o.token = got["access_token"]
		equal(t, tt.name+": token works", o.do("GET", "/limits/", "").status == 200, tt.want == "")
	}
	equal(t, "logins", o.Stats().Logins, 4)
}

func TestRotatedRefreshTokenWorksOnce(t *testing.T) {
	o := start(t, Options{RotateRefreshToken: true})
	const form = "grant_type=refresh_token&client_id=dev&refresh_token="
	next := o.login(form + "dev")["refresh_token"]
	equal(t, "old token", o.login(form + "dev")["error"], "invalid_grant")
	equal(t, "new token", o.login(form + next)["instance_url"], o.URL())
}

func TestSessionsExpire(t *testing.T) {
	var c clock
	o := start(t, Options{Now: c.now})
	c.advance(2 * time.Hour)
	equal(t, "by age", o.do("GET", "/limits", "").code(), "INVALID_SESSION_ID")
	o = start(t, Options{})
	o.ExpireSessions()
	equal(t, "on demand", o.do("GET", "/limits", "").status, 401)
}

func TestDailyAllocation(t *testing.T) {
	o := start(t, Options{DailyAPIRequests: 10})
	o.SetAPICalls(9)
	equal(t, "usage", o.do("GET", "/limits", "").header.Get("Sforce-Limit-Info"), "api-usage=10/10")
	spent := o.soql("SELECT Id FROM Account")
	equal(t, "status", spent.status, 403)
	equal(t, "code", spent.code(), "REQUEST_LIMIT_EXCEEDED")
}
