package keystore

import (
	"crypto"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// A properties file joins continued lines, so encoding/pem, which needs the
// line breaks, cannot read a value from one.
var pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]*(?:CERTIFICATE|PRIVATE KEY))-----(.*?)-----END `)

// decodePEM skips private keys when keyPassword is nil.
func decodePEM(text []byte, keyPassword *string) (contents, error) {
	var found contents
	for _, block := range pemBlock.FindAllStringSubmatch(string(text), -1) {
		label, body := block[1], block[2]
		isKey := strings.HasSuffix(label, "PRIVATE KEY")
		if isKey && keyPassword == nil {
			continue
		}
		if strings.Contains(body, "Proc-Type") {
			return contents{}, errors.New("has a key in OpenSSL's traditional encryption; convert it with: openssl pkcs8 -topk8")
		}
		der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(body), ""))
		if err != nil {
			return contents{}, fmt.Errorf("has a PEM block that is not base64: %w", err)
		}
		if isKey {
			found.key, err = parseKey(label, der, *keyPassword)
		} else {
			var certificate *x509.Certificate
			certificate, err = x509.ParseCertificate(der)
			found.certificates = append(found.certificates, certificate)
		}
		if err != nil {
			return contents{}, err
		}
	}
	return found, nil
}

func parseKey(label string, der []byte, password string) (key crypto.PrivateKey, err error) {
	switch label {
	case "ENCRYPTED PRIVATE KEY":
		return decryptPKCS8(der, password)
	case "RSA PRIVATE KEY":
		key, err = x509.ParsePKCS1PrivateKey(der)
	case "EC PRIVATE KEY":
		key, err = x509.ParseECPrivateKey(der)
	default:
		key, err = x509.ParsePKCS8PrivateKey(der)
	}
	if err != nil {
		return nil, errors.New("has a private key that is damaged, or is not RSA, ECDSA or Ed25519")
	}
	return key, nil
}
