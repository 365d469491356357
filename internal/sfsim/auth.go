package sfsim

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"html"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

func (s *Server) validSession(token string) bool { return s.options.Now().Before(s.sessions[token]) }

func (s *Server) newSession() string {
	maps.DeleteFunc(s.sessions, func(token string, _ time.Time) bool { return !s.validSession(token) })
	token := OrgID[:15] + "!" + rand.Text()
	s.sessions[token] = s.options.Now().Add(s.options.SessionLifetime)
	s.stats.Logins++
	return token
}

func (s *Server) token(c *call) (reply, *apiError) {
	form, _ := url.ParseQuery(string(c.body)) // what does not parse is missing, and refused as such
	if id, secret, ok := c.BasicAuth(); ok {
		form.Set("client_id", id)
		form.Set("client_secret", secret)
	}
	if code, description := s.checkGrant(form); code != "" {
		return jsonReply(http.StatusBadRequest, object{"error": code, "error_description": description}), nil
	}
	id, issued := c.instanceURL()+"/id/"+OrgID+"/"+UserID, strconv.FormatInt(s.options.Now().UnixMilli(), 10)
	signature := hmac.New(sha256.New, []byte(s.options.ClientSecret))
	signature.Write([]byte(id + issued))
	body := object{
		"access_token": s.newSession(), "instance_url": c.instanceURL(), "id": id, "token_type": "Bearer",
		"issued_at": issued, "signature": base64.StdEncoding.EncodeToString(signature.Sum(nil)),
	}
	if form.Get("grant_type") == "refresh_token" && s.options.RotateRefreshToken {
		s.refreshToken = rand.Text()
		body["refresh_token"] = s.refreshToken
	}
	return jsonReply(http.StatusOK, body), nil
}

// checkGrant returns the OAuth error, if there is one.
func (s *Server) checkGrant(form url.Values) (code, description string) {
	o, grant := s.options, form.Get("grant_type")
	secretOptional := grant == "refresh_token" && !form.Has("client_secret")
	switch {
	case grant == "urn:ietf:params:oauth:grant-type:jwt-bearer":
		return s.checkAssertion(form.Get("assertion"))
	case grant != "client_credentials" && grant != "password" && grant != "refresh_token":
		return "unsupported_grant_type", "grant type not supported"
	case form.Get("client_id") != o.ClientID:
		return "invalid_client_id", "client identifier invalid"
	case form.Get("client_secret") != o.ClientSecret && !secretOptional:
		return "invalid_client", "invalid client credentials"
	case grant == "password" && (form.Get("username") != o.Username || form.Get("password") != o.Password):
		return "invalid_grant", "authentication failure"
	case grant == "refresh_token" && form.Get("refresh_token") != s.refreshToken:
		return "invalid_grant", "expired access/refresh token"
	}
	return "", ""
}

func (s *Server) checkAssertion(assertion string) (code, description string) {
	if s.options.JWTKey == nil {
		return "invalid_grant", "invalid assertion"
	}
	var claims jwt.RegisteredClaims
	_, err := jwt.ParseWithClaims(assertion, &claims, func(*jwt.Token) (any, error) { return s.options.JWTKey, nil },
		jwt.WithValidMethods([]string{"RS256"}), jwt.WithExpirationRequired(), jwt.WithTimeFunc(s.options.Now),
		jwt.WithAudience("https://login.salesforce.com", "https://test.salesforce.com"))
	switch {
	case err != nil:
		return "invalid_grant", "invalid assertion"
	case claims.Issuer != s.options.ClientID:
		return "invalid_client_id", "client identifier invalid"
	case claims.Subject != s.options.Username:
		return "invalid_grant", "user hasn't approved this consumer"
	}
	return "", ""
}

func (s *Server) userInfo(*call) (reply, *apiError) {
	return jsonReply(http.StatusOK, object{"user_id": UserID, "organization_id": OrgID, "preferred_username": s.options.Username}), nil
}

const (
	soapEnvelope = `<?xml version="1.0" encoding="UTF-8"?><soapenv:Envelope xmlns:soapenv="http://schemas.xmlsoap.org/soap/envelope/"` +
		` xmlns="urn:partner.soap.sforce.com" xmlns:sf="urn:fault.partner.soap.sforce.com"><soapenv:Body>%s</soapenv:Body></soapenv:Envelope>`
	soapFault = `<soapenv:Fault><faultcode>sf:INVALID_LOGIN</faultcode><faultstring>INVALID_LOGIN</faultstring><detail><sf:LoginFault>` +
		`<sf:exceptionCode>INVALID_LOGIN</sf:exceptionCode><sf:exceptionMessage>Invalid username, password, security token; or user locked out.` +
		`</sf:exceptionMessage></sf:LoginFault></detail></soapenv:Fault>`
	// Some clients read these elements by position, so the empty ones must stay.
	soapResult = `<loginResponse><result><metadataServerUrl/><passwordExpired>false</passwordExpired><sandbox>false</sandbox>` +
		`<serverUrl>%s</serverUrl><sessionId>%s</sessionId><userId>` + UserID + `</userId><userInfo><accessibilityMode/><chatterExternal/>` +
		`<currencySymbol/><orgAttachmentFileSizeLimit/><orgDefaultCurrencyIsoCode/><orgDefaultCurrencyLocale/><orgDisallowHtmlAttachments/>` +
		`<orgHasPersonAccounts/><organizationId>` + OrgID + `</organizationId></userInfo></result></loginResponse>`
)

// soapLogin is the only SOAP call. Many client libraries begin with it.
func (s *Server) soapLogin(c *call) (reply, *apiError) {
	var login struct {
		Username string `xml:"Body>login>username"`
		Password string `xml:"Body>login>password"`
	}
	status, body := http.StatusInternalServerError, soapFault
	if xml.Unmarshal(c.body, &login) == nil && login.Username == s.options.Username && login.Password == s.options.Password {
		status, body = http.StatusOK, fmt.Sprintf(soapResult, html.EscapeString(c.instanceURL()+c.URL.Path), s.newSession())
	}
	return textReply(status, "text/xml;charset=UTF-8", fmt.Sprintf(soapEnvelope, body)), nil
}
