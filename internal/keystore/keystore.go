// Package keystore builds TLS configurations from Java's ssl.* keys.
//
// Files are read at each call of [Config.Client] or [Config.Server]. An error
// is a [*KeyError], and holds neither a password nor a file's content.
package keystore

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/connectd-io/connectd/connect"
)

// Config is the TLS keys. Embed it in a config struct, and call
// [Config.Problems] from that struct's Validate.
type Config struct {
	TrustLocation     string         `key:"ssl.truststore.location" doc:"A JKS, PKCS12 or PEM file of the certificates to trust. Unset, the system's are trusted."`
	TrustPassword     connect.Secret `key:"ssl.truststore.password" doc:"Its password."`
	TrustType         string         `key:"ssl.truststore.type" oneof:"JKS,PKCS12,PEM" doc:"Optional: the file's content says which it is."`
	TrustCertificates string         `key:"ssl.truststore.certificates" doc:"The certificates to trust as PEM text, in place of a file."`

	KeyLocation      string         `key:"ssl.keystore.location" doc:"A JKS, PKCS12 or PEM file with the private key and certificate chain to present."`
	KeyStorePassword connect.Secret `key:"ssl.keystore.password" doc:"Its password."`
	KeyType          string         `key:"ssl.keystore.type" oneof:"JKS,PKCS12,PEM" doc:"Optional: the file's content says which it is."`
	KeyPassword      connect.Secret `key:"ssl.key.password" doc:"The password of the private key in a JKS file or in PEM; the keystore's unless set."`
	Key              connect.Secret `key:"ssl.keystore.key" doc:"The private key as PEM text, in place of a file."`
	KeyChain         string         `key:"ssl.keystore.certificate.chain" doc:"Its certificate chain as PEM text."`

	HostCheck    string   `key:"ssl.endpoint.identification.algorithm" default:"https" oneof:"https,none" doc:"With none, or set and empty, a server's certificate need not name its host. It must still be trusted."`
	Versions     []string `key:"ssl.enabled.protocols" default:"TLSv1.2,TLSv1.3" oneof:"TLSv1,TLSv1.1,TLSv1.2,TLSv1.3" doc:"The TLS versions to allow. Those before TLSv1.2 are never used."`
	CipherSuites []string `key:"ssl.cipher.suites" doc:"The cipher suites to allow under TLSv1.2. Those of TLSv1.3 are fixed."`
	JavaProtocol string   `key:"ssl.protocol" inert:"true" doc:"Set ssl.enabled.protocols."`
}

const (
	trustLocationKey = "ssl.truststore.location"
	trustTextKey     = "ssl.truststore.certificates"
	keyLocationKey   = "ssl.keystore.location"
	keyTextKey       = "ssl.keystore.key"
	chainTextKey     = "ssl.keystore.certificate.chain"
	keyPasswordKey   = "ssl.key.password"
	hostCheckKey     = "ssl.endpoint.identification.algorithm"
)

// A KeyError is a fault in what a key holds or names. Key has no prefix.
type KeyError struct {
	Key string
	Err error
}

func (e *KeyError) Error() string { return e.Key + ": " + e.Err.Error() }
func (e *KeyError) Unwrap() error { return e.Err }

// KeepEmpty prepares props for [connect.ParseConfig], which takes an empty value
// as unset. In Java an empty ssl.endpoint.identification.algorithm turns the check off.
func KeepEmpty(props map[string]string) map[string]string {
	if value, set := props[hostCheckKey]; set && strings.TrimSpace(value) == "" {
		props = maps.Clone(props)
		props[hostCheckKey] = "none"
	}
	return props
}

// Problems checks the rules that span keys. It reads no file.
func (c Config) Problems() []connect.Problem {
	var problems []connect.Problem
	refuseIf := func(wrong bool, key, message string) {
		if wrong {
			problems = append(problems, connect.Problem{Key: key, Message: message})
		}
	}
	refuseIf(c.TrustLocation != "" && c.TrustCertificates != "", trustTextKey, "cannot be set beside "+trustLocationKey+"; remove one")
	refuseIf(c.KeyLocation != "" && c.Key != "", keyTextKey, "cannot be set beside "+keyLocationKey+"; remove one")
	refuseIf(c.Key != "" && c.KeyChain == "", keyTextKey, "needs "+chainTextKey+"; set it")
	refuseIf(c.Key == "" && c.KeyChain != "", chainTextKey, "needs "+keyTextKey+"; set it")
	refuseIf(len(c.Versions) > 0 && !c.allows("TLSv1.2") && !c.allows("TLSv1.3"), "ssl.enabled.protocols", "must include TLSv1.2 or TLSv1.3")
	refuseIf(len(c.CipherSuites) > 0 && len(c.suites()) == 0, "ssl.cipher.suites", "names no suite that connectd offers; add one such as TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384")
	return problems
}

// HasKey reports whether there is a certificate to present.
func (c Config) HasKey() bool { return c.KeyLocation != "" || c.Key != "" }

// Client returns the configuration of a client. The caller sets ServerName.
func (c Config) Client() (*tls.Config, error) {
	config, trusted, err := c.load()
	if err != nil {
		return nil, err
	}
	config.RootCAs = trusted
	if c.HostCheck == "none" {
		// Go can only skip both checks, so that of the chain is made again here.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, trusted) }
	}
	return config, nil
}

// Server returns the configuration of a server. clientAuth is the value of
// Java's ssl.client.auth: none, requested or required.
func (c Config) Server(clientAuth string) (*tls.Config, error) {
	if !c.HasKey() {
		return nil, &KeyError{keyLocationKey, errors.New("is required to serve TLS, unless " + keyTextKey + " is set")}
	}
	config, trusted, err := c.load()
	if err != nil {
		return nil, err
	}
	config.ClientCAs = trusted
	config.ClientAuth = map[string]tls.ClientAuthType{"requested": tls.VerifyClientCertIfGiven, "required": tls.RequireAndVerifyClientCert}[clientAuth]
	if config.ClientAuth != tls.NoClientCert && trusted == nil {
		// The system's roots would let in anyone who has a public certificate.
		return nil, &KeyError{trustLocationKey, fmt.Errorf("is required when ssl.client.auth is %s, unless %s is set", clientAuth, trustTextKey)}
	}
	return config, nil
}

// load returns a nil pool for the system's roots.
func (c Config) load() (*tls.Config, *x509.CertPool, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, CipherSuites: c.suites()}
	if !c.allows("TLSv1.2") {
		config.MinVersion = tls.VersionTLS13
	}
	if !c.allows("TLSv1.3") {
		config.MaxVersion = tls.VersionTLS12
	}
	if c.HasKey() {
		identity, err := c.identity()
		if err != nil {
			return nil, nil, err
		}
		config.Certificates = []tls.Certificate{identity}
	}
	trusted, err := c.trusted()
	return config, trusted, err
}

func (c Config) allows(version string) bool {
	return len(c.Versions) == 0 || slices.Contains(c.Versions, version)
}

func (c Config) suites() []uint16 {
	var ids []uint16
	for _, suite := range tls.CipherSuites() {
		if slices.Contains(c.CipherSuites, suite.Name) {
			ids = append(ids, suite.ID)
		}
	}
	return ids
}

func verifyChain(chain []*x509.Certificate, trusted *x509.CertPool) error {
	if _, err := chain[0].Verify(x509.VerifyOptions{Roots: trusted, Intermediates: poolOf(chain[1:])}); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}
