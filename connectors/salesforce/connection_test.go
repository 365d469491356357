package salesforce

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/internal/sfsim"
)

func TestEachFlowLogsInAndRenewsItsSession(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	keyFile := filepath.Join(t.TempDir(), "key.pem")
	if err := os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), 0o600); err != nil {
		t.Fatal(err)
	}
	for grant, settings := range map[string][]string{
		"client_credentials": nil,
		"jwt_bearer":         {"sf.username=dev", "sf.jwt.keystore.path=" + keyFile},
		"password":           {"sf.username=dev", "sf.password=pass&", "sf.password.token=token"},
		"refresh_token":      {"sf.refresh.token=dev"},
	} {
		t.Run(grant, func(t *testing.T) {
			o := newSimulatedOrg(t, sfsim.Options{JWTKey: &key.PublicKey, Password: "pass&token", RotateRefreshToken: true})
			sink := o.openSink(Sink(), append(settings, "sf.objects=Account", "sf.auth.grant.type="+grant)...)
			o.sim.ExpireSessions()
			if retries, logins := mustWrite(t, sink, o.records(`{"Name":"~a"}`), nil), o.sim.Stats().Logins; retries != 0 || logins != 2 {
				t.Errorf("retries, logins = %d, %d, want 0, 2", retries, logins)
			}
			o.wantAccounts("Name", "~a")
		})
	}
}

func TestRefusedLoginIsFatalAndSaysWhy(t *testing.T) {
	o := newSimulatedOrg(t, sfsim.Options{})
	props := o.props("sf.objects=Account", "sf.auth.grant.type=password", "sf.username=dev", "sf.password=canary")
	_, err := connect.Open[connect.Sink](t.Context(), Sink(), props, connect.Task{})
	if err == nil || connect.Classify(err).Kind != connect.KindFatal || !strings.Contains(err.Error(), "invalid_grant (HTTP 400): authentication failure") {
		t.Errorf("Open = %v, want a fatal error with Salesforce's description", err)
	}
	if got := o.sim.Stats().Calls[sfsim.OpLogin]; got != 1 {
		t.Errorf("attempts to log in = %d, want 1", got)
	}
}
