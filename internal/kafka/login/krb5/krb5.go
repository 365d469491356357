// Package krb5 gets Kerberos tickets, and presents them as SASL's GSSAPI
// mechanism does. It keeps no state, and no goroutine outlives a call.
//
// Messages and ciphers are gokrb5's. Its client, which franz-go's mechanism
// needs, is not used: it takes no context, keeps a goroutine for each ticket, and
// turns the KDC's error codes into text, so an outage looks like a refusal.
//
// An error that may pass by itself is marked as transient. Any other names its
// cause and the fix. None holds a key.
package krb5

import (
	"fmt"
	"os"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

const largestFile = 4 << 20

// ciphers are those that the client offers, in MIT's order. RC4 and DES are
// deprecated (RFC 8429), and their GSSAPI tokens have another format.
var ciphers = []int32{
	etypeID.AES256_CTS_HMAC_SHA1_96, etypeID.AES128_CTS_HMAC_SHA1_96, etypeID.AES256_CTS_HMAC_SHA384_192, etypeID.AES128_CTS_HMAC_SHA256_128,
}

type principal struct {
	name  types.PrincipalName
	realm string
}

func (p principal) String() string { return p.name.PrincipalNameString() + "@" + p.realm }

// principal completes a name that has no realm.
func (c Config) principal(text string) (principal, error) {
	name, realm := types.ParseSPNString(text)
	if realm == "" {
		realm = c.first("libdefaults", "default_realm")
	}
	if realm == "" {
		return principal{}, fmt.Errorf("the principal %s has no realm, and krb5.conf no default_realm; write it as %[1]s@REALM", text)
	}
	return principal{name, realm}, nil
}

// ticketService names the service that issues a realm's tickets.
func ticketService(realm string) types.PrincipalName {
	return types.PrincipalName{NameType: nametype.KRB_NT_SRV_INST, NameString: []string{"krbtgt", realm}}
}

// A Ticket proves a client's name to one service. That of a ticket-granting
// ticket, or TGT, is the KDC.
type Ticket struct {
	// Life is how long it had left when it was obtained.
	Life time.Duration

	client principal
	sealed messages.Ticket
	key    types.EncryptionKey
}

func readFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > largestFile {
		return nil, fmt.Errorf("%s is not a regular file of at most %d MiB", path, largestFile>>20)
	}
	return os.ReadFile(path)
}

// decodes reports whether a decoder of gokrb5 took its input. They panic on input
// that is cut short, and quote it, keys included, in their errors.
func decodes(decode func() error) (ok bool) {
	defer func() { ok = recover() == nil && ok }()
	return decode() == nil
}
