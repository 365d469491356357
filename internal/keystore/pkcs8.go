package keystore

import (
	"bytes"
	"crypto"
	"crypto/aes"
	"crypto/cipher"
	"crypto/des"
	"crypto/pbkdf2"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"hash"
	"slices"
	"unicode/utf16"
)

const (
	oidPBES2       = "1.2.840.113549.1.5.13"
	oidPBKDF2      = "1.2.840.113549.1.5.12"
	oidSHA1And3DES = "1.2.840.113549.1.12.1.3" // what Java's Kafka clients read, so what their users have

	mostIterations = 2_000_000
)

var (
	errEncryption = errors.New("has a key whose encryption connectd cannot read; convert it with: openssl pkcs8 -topk8 -v2 aes-256-cbc")

	keyHashes = map[string]func() hash.Hash{
		"": sha1.New, "1.2.840.113549.2.7": sha1.New,
		"1.2.840.113549.2.9": sha256.New, "1.2.840.113549.2.10": sha512.New384, "1.2.840.113549.2.11": sha512.New,
	}
	keyCiphers = map[string]struct {
		keyBytes int
		open     func([]byte) (cipher.Block, error)
	}{
		"2.16.840.1.101.3.4.1.2": {16, aes.NewCipher}, "2.16.840.1.101.3.4.1.22": {24, aes.NewCipher},
		"2.16.840.1.101.3.4.1.42": {32, aes.NewCipher}, "1.2.840.113549.3.7": {24, des.NewTripleDESCipher},
	}
)

type derivation struct {
	Salt       []byte
	Iterations int
	KeyBytes   int                      `asn1:"optional"`
	Hash       pkix.AlgorithmIdentifier `asn1:"optional"`
}

func (d *derivation) read(a pkix.AlgorithmIdentifier) bool {
	return unmarshals(a.Parameters.FullBytes, d) && d.Iterations > 0 && d.Iterations <= mostIterations && len(d.Salt) > 0
}

func unmarshals[T any](der []byte, into *T) bool {
	_, err := asn1.Unmarshal(der, into)
	return err == nil
}

// decryptPKCS8 opens an EncryptedPrivateKeyInfo (RFC 5958).
func decryptPKCS8(der []byte, password string) (crypto.PrivateKey, error) {
	var info struct {
		Scheme pkix.AlgorithmIdentifier
		Data   []byte
	}
	if !unmarshals(der, &info) {
		return nil, errEncryption
	}
	block, iv, err := schemeCipher(info.Scheme, password)
	if err != nil || len(iv) != block.BlockSize() || len(info.Data)%block.BlockSize() != 0 {
		return nil, errEncryption
	}
	plain := make([]byte, len(info.Data))
	cipher.NewCBCDecrypter(block, iv).CryptBlocks(plain, info.Data)
	key, err := x509.ParsePKCS8PrivateKey(plain) // DER has its own length, so the padding can stay
	if err != nil {
		return nil, errKeyPassword
	}
	return key, nil
}

func schemeCipher(scheme pkix.AlgorithmIdentifier, password string) (block cipher.Block, iv []byte, err error) {
	var d derivation
	if scheme.Algorithm.String() == oidSHA1And3DES && d.read(scheme) {
		block, err = des.NewTripleDESCipher(d.pkcs12(password, 1, 24))
		return block, d.pkcs12(password, 2, des.BlockSize), err
	}
	var pbes2 struct{ Derivation, Cipher pkix.AlgorithmIdentifier }
	if scheme.Algorithm.String() != oidPBES2 || !unmarshals(scheme.Parameters.FullBytes, &pbes2) ||
		pbes2.Derivation.Algorithm.String() != oidPBKDF2 || !d.read(pbes2.Derivation) || !unmarshals(pbes2.Cipher.Parameters.FullBytes, &iv) {
		return nil, nil, errEncryption
	}
	newHash, c := keyHashes[d.Hash.Algorithm.String()], keyCiphers[pbes2.Cipher.Algorithm.String()]
	if newHash == nil || c.open == nil {
		return nil, nil, errEncryption
	}
	key, err := pbkdf2.Key(newHash, password, d.Salt, d.Iterations, c.keyBytes)
	if err == nil {
		block, err = c.open(key)
	}
	return block, iv, err
}

// pkcs12 derives size bytes as in RFC 7292, appendix B.2. purpose is 1 for a key and 2 for an IV.
func (d *derivation) pkcs12(password string, purpose byte, size int) []byte {
	const width = sha1.BlockSize
	toBlocks := func(b []byte) []byte {
		length := (len(b) + width - 1) / width * width
		return bytes.Repeat(b, length/len(b)+1)[:length]
	}
	var wide, derived []byte
	for _, unit := range utf16.Encode([]rune(password + "\x00")) {
		wide = binary.BigEndian.AppendUint16(wide, unit)
	}
	input := slices.Concat(toBlocks(d.Salt), toBlocks(wide))
	for len(derived) < size {
		digest := sha1.Sum(slices.Concat(toBlocks([]byte{purpose}), input))
		for range d.Iterations - 1 {
			digest = sha1.Sum(digest[:])
		}
		derived = append(derived, digest[:]...)
		addend := toBlocks(digest[:])
		for block := range slices.Chunk(input, width) {
			for i, carry := width-1, 1; i >= 0; i-- {
				carry += int(block[i]) + int(addend[i])
				block[i], carry = byte(carry), carry>>8
			}
		}
	}
	return derived[:size]
}
