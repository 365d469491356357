package rest

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/connectd-io/connectd/connect"
)

// A Role is what a caller may do.
type Role string

// The roles. Any other value may do no more than RoleReadOnly.
const (
	RoleAdmin    Role = "admin"
	RoleReadOnly Role = "read-only" // GET alone, and never a secret or a payload
)

// A Caller is who made a request.
type Caller struct {
	Name string // empty where nobody has to log in
	Role Role   // empty for a health probe without credentials
}

// A User logs in with its name and password, or with its bearer token. Either may be empty.
type User struct {
	Caller
	Password, Token connect.Secret
}

// Access says who may use the API. The zero Access lets everyone in as an admin.
type Access struct {
	Users []User // if there are any, a caller must be one

	// NeedsCertificate refuses a request over TLS that has no verified client
	// certificate. The handshake must not, or health probes could not pass.
	NeedsCertificate bool

	// Hosts are the names, beside localhost, by which a plain loopback listener
	// may be called while there are no users.
	Hosts []string

	ShowSecrets bool // admins read configs unmasked
}

type (
	callerKey   struct{}
	loopbackKey struct{}
)

// CallerOf returns who made the request that ctx belongs to. Outside a request
// it is the zero Caller, which is no admin.
func CallerOf(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}

func (a api) access() Access {
	if a.Access == nil {
		return Access{}
	}
	return a.Access()
}

func listenerContext(l net.Listener) context.Context {
	address, isTCP := l.Addr().(*net.TCPAddr)
	return context.WithValue(context.Background(), loopbackKey{}, isTCP && address.IP.IsLoopback())
}

var probes = []string{"/health", "/health/live", "/health/ready"}

// guard stands before every route, so a new one is closed unless it is a probe.
func (a api) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		access := a.access()
		caller, refusal := access.identify(r)
		reads := r.Method == http.MethodGet || r.Method == http.MethodHead
		switch {
		case refusal != nil && reads && slices.Contains(probes, chi.RouteContext(r.Context()).RoutePath):
			refusal = nil
		case refusal == nil && !reads && caller.Role != RoleAdmin:
			refusal = &Error{http.StatusForbidden, "User " + caller.Name + " is read-only, and may only GET"}
		}
		if refusal == nil {
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, caller)))
			return
		}
		if refusal.Code == http.StatusUnauthorized {
			w.Header()["Www-Authenticate"] = []string{`Basic realm="connectd", charset="UTF-8"`, `Bearer realm="connectd"`}
		}
		a.Log.Debug("Request refused", "method", r.Method, "path", r.URL.EscapedPath(), "from", r.RemoteAddr, "user", caller.Name, "code", refusal.Code)
		a.serve(fail(refusal.Code, refusal.Message))(w, r)
	})
}

func (a Access) identify(r *http.Request) (Caller, *Error) {
	certified := r.TLS != nil && len(r.TLS.VerifiedChains) > 0
	switch {
	case a.NeedsCertificate && r.TLS != nil && !certified:
		return Caller{}, &Error{http.StatusForbidden, "This worker needs a client certificate that its truststore accepts"}
	case len(a.Users) > 0:
		return a.logIn(r)
	case certified:
		return Caller{r.TLS.PeerCertificates[0].Subject.CommonName, RoleAdmin}, nil
	case r.TLS == nil && r.Context().Value(loopbackKey{}) == true && !a.answersTo(r.Host):
		return Caller{}, &Error{http.StatusForbidden, "This worker has no authentication, so it answers only to localhost, an IP address or a name in rest.allowed.hosts"}
	}
	return Caller{Role: RoleAdmin}, nil
}

// logIn compares with every user, so that its time tells neither a name nor a prefix.
func (a Access) logIn(r *http.Request) (Caller, *Error) {
	name, password, _ := r.BasicAuth()
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		token = ""
	}
	var caller *Caller
	for _, user := range a.Users {
		if same(name, user.Name)&same(password, string(user.Password))|same(strings.TrimSpace(token), string(user.Token)) == 1 {
			caller = &user.Caller
		}
	}
	switch {
	case caller != nil:
		return *caller, nil
	case scheme == "":
		return Caller{}, &Error{http.StatusUnauthorized, "This worker needs a user and a password, or a bearer token"}
	}
	return Caller{}, &Error{http.StatusUnauthorized, "The user, password or token is wrong"}
}

// same is 1 if two texts are equal and not empty. Hashing hides their lengths.
func same(given, known string) int {
	x, y := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(known))
	return subtle.ConstantTimeCompare(x[:], y[:]) & min(len(given), 1)
}

// answersTo foils DNS rebinding, where a web page points its own name at its
// visitor's loopback: the browser still sends that name.
func (a Access) answersTo(hostPort string) bool {
	host, _, err := net.SplitHostPort(hostPort)
	if err != nil {
		host = strings.Trim(hostPort, "[]")
	}
	_, err = netip.ParseAddr(host)
	return err == nil || slices.ContainsFunc(append([]string{"", "localhost"}, a.Hosts...), func(name string) bool {
		return strings.EqualFold(name, strings.TrimSuffix(host, "."))
	})
}
