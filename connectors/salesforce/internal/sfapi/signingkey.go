package sfapi

import (
	"bytes"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/connectd-io/connectd/connect"
)

var jksMagic = []byte{0xFE, 0xED, 0xFE, 0xED}

// ParseSigningKey reads the RSA key of the JWT bearer flow from a PEM, JKS or PKCS#12 file.
func ParseSigningKey(file []byte, password connect.Secret) (*rsa.PrivateKey, error) {
	if bytes.HasPrefix(file, jksMagic) {
		return jksKey(file, []byte(password))
	}
	if start := bytes.Index(file, []byte("-----BEGIN ")); start >= 0 {
		return pemKey(file[start:])
	}
	key, _, _, err := pkcs12.DecodeChain(file, string(password))
	if errors.Is(err, pkcs12.ErrIncorrectPassword) {
		return nil, errors.New("sf.jwt.keystore.password does not open this PKCS#12 file")
	} else if err != nil {
		return nil, errors.New("the file is not PEM, JKS, or PKCS#12 with one key and its certificate")
	}
	return rsaOnly(key, nil)
}

func pemKey(file []byte) (*rsa.PrivateKey, error) {
	for block, rest := pem.Decode(file); block != nil; block, rest = pem.Decode(rest) {
		switch {
		case block.Type == "PRIVATE KEY":
			return rsaOnly(x509.ParsePKCS8PrivateKey(block.Bytes))
		case block.Type == "RSA PRIVATE KEY" && len(block.Headers) == 0:
			return x509.ParsePKCS1PrivateKey(block.Bytes)
		}
	}
	return nil, errors.New("the PEM file has no unencrypted private key; decrypt it with `openssl pkey`, or use PKCS#12")
}

func jksKey(file, password []byte) (*rsa.PrivateKey, error) {
	store := keystore.New()
	if err := store.Load(bytes.NewReader(file), password); err != nil {
		return nil, fmt.Errorf("sf.jwt.keystore.password does not open this JKS file: %w", err)
	}
	aliases := slices.DeleteFunc(store.Aliases(), func(alias string) bool { return !store.IsPrivateKeyEntry(alias) })
	if len(aliases) != 1 {
		return nil, fmt.Errorf("the JKS file has %d private keys, and must have one", len(aliases))
	}
	entry, err := store.GetPrivateKeyEntry(aliases[0], password)
	if err != nil {
		return nil, fmt.Errorf("sf.jwt.keystore.password does not open the key in this JKS file: %w", err)
	}
	return rsaOnly(x509.ParsePKCS8PrivateKey(entry.PrivateKey))
}

func rsaOnly(key any, err error) (*rsa.PrivateKey, error) {
	if err != nil {
		return nil, err
	}
	if key, ok := key.(*rsa.PrivateKey); ok {
		return key, nil
	}
	return nil, errors.New("the key is not an RSA key, which Salesforce requires")
}
