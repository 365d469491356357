package sfapi

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/connectd-io/connectd/connect"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestParseSigningKey(t *testing.T) {
	const password = "changeit"
	key := must(rsa.GenerateKey(rand.Reader, 1024))
	der := must(x509.MarshalPKCS8PrivateKey(key))
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate := must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))))
	asPEM := func(kind string, der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}) }

	var jks bytes.Buffer
	store := keystore.New()
	if err := store.SetPrivateKeyEntry("key", keystore.PrivateKeyEntry{PrivateKey: der}, []byte(password)); err != nil {
		t.Fatal(err)
	}
	if err := store.Store(&jks, []byte(password)); err != nil {
		t.Fatal(err)
	}
	p12 := must(pkcs12.Modern.Encode(key, certificate, nil, password))

	for name, file := range map[string][]byte{
		"PKCS#8":                 asPEM("PRIVATE KEY", der),
		"PKCS#1":                 asPEM("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)),
		"PEM with BOM and CRLF":  append([]byte("\uFEFF"), bytes.ReplaceAll(asPEM("PRIVATE KEY", der), []byte("\n"), []byte("\r\n"))...),
		"PEM, certificate first": append(asPEM("CERTIFICATE", certificate.Raw), asPEM("PRIVATE KEY", der)...),
		"JKS":                    jks.Bytes(),
		"PKCS#12":                p12,
	} {
		if got, err := ParseSigningKey(file, password); err != nil || !got.Equal(key) {
			t.Errorf("%s: error = %v, or another key", name, err)
		}
	}
	for want, file := range map[string][]byte{
		"does not open this JKS": jks.Bytes(), "does not open this PKCS#12": p12,
		"no unencrypted private key": asPEM("CERTIFICATE", certificate.Raw), "is not PEM": []byte("hello"),
	} {
		if _, err := ParseSigningKey(file, "wrong password"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}

func TestRotatedRefreshTokenIsUsedAndHidden(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch token := r.FormValue("refresh_token"); token {
		case "first":
			fmt.Fprintf(w, `{"access_token":"a","refresh_token":"second","instance_url":"http://%s"}`, r.Host)
		case "":
			w.WriteHeader(http.StatusUnauthorized)
		default:
			replying(400, `{"error":"invalid_grant","error_description":"`+token+` has expired"}`)(w, r)
		}
	}))
	defer server.Close()
	c := New(Config{TokenURL: server.URL, Grant: RefreshToken, RefreshToken: "first"})
	defer c.Close()
	_, err := c.Limits(t.Context())
	if err == nil || IsTransient(err) || connect.Classify(err).Type != connect.ErrorAuth || !strings.Contains(err.Error(), "invalid_grant (HTTP 400): [hidden] has expired") {
		t.Errorf("Limits = %v, want a fatal refusal of the second token, which is hidden", err)
	}
}
