package client

import (
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"

	"github.com/connectd-io/connectd/internal/keystore"
)

// Credentials are how a client and a worker know each other. All are optional.
type Credentials struct {
	User, Password, Token string
	CAFile                string // to trust, in place of the system's
	CertFile, KeyFile     string // to present; CertFile may hold the key too
}

// Use has the client send the credentials with each request.
func (c *Client) Use(given Credentials) error {
	switch {
	case given.Token != "" && given.User != "":
		return errors.New("both a user and a token are given; keep one")
	case (given.User == "") != (given.Password == ""):
		return errors.New("a user needs a password, and a password a user; set CONNECTD_USER or --user, and CONNECTD_PASSWORD or --password-file")
	case given.Token != "":
		c.authorization = "Bearer " + given.Token
	case given.User != "":
		c.authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(given.User+":"+given.Password))
	}
	if given.CAFile+given.CertFile+given.KeyFile == "" {
		return nil
	}
	config, err := keystore.Config{TrustLocation: given.CAFile}.Client()
	if err != nil {
		return fmt.Errorf("the CA file: %w", errors.Unwrap(err))
	}
	if given.CertFile+given.KeyFile != "" {
		pair, err := tls.LoadX509KeyPair(given.CertFile, cmp.Or(given.KeyFile, given.CertFile))
		if err != nil {
			return fmt.Errorf("the client certificate: %w; give PEM files with --cert-file and --key-file", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	c.http = &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true}}
	return nil
}
