package krb5

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/jcmturner/gokrb5/v8/asn1tools"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/chksumtype"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/types"
)

// tokenHeader is the OID of Kerberos 5 and the id of an AP-REQ (RFC 4121, section 4.1).
var tokenHeader = []byte{0x06, 0x09, 0x2a, 0x86, 0x48, 0x86, 0xf7, 0x12, 0x01, 0x02, 0x02, 0x01, 0x00}

// A Handshake is one login by SASL's GSSAPI mechanism (RFC 4752).
type Handshake struct {
	key      types.EncryptionKey
	sequence uint64
}

// Start returns the first message of a login to the ticket's service.
func (t Ticket) Start() (Handshake, []byte, error) {
	// The length of the channel bindings, none of them, and the flags (RFC 4121, section 4.1.1).
	sum := make([]byte, 24)
	binary.LittleEndian.PutUint32(sum, 16)
	binary.LittleEndian.PutUint32(sum[20:], gssapi.ContextFlagInteg|gssapi.ContextFlagConf)
	request, sequence, err := t.present(types.Checksum{CksumType: chksumtype.GSSAPI, Checksum: sum})
	return Handshake{t.key, sequence}, asn1tools.AddASNAppTag(slices.Concat(tokenHeader, request), 0), err
}

// Finish checks that the service could open the ticket, and returns the last message.
func (h Handshake) Finish(answer []byte) ([]byte, error) {
	var offer gssapi.WrapToken
	genuine := decodes(func() error {
		if err := offer.Unmarshal(answer, true); err != nil {
			return err
		}
		_, err := offer.Verify(h.key, keyusage.GSSAPI_ACCEPTOR_SEAL)
		return err
	})
	if !genuine {
		return nil, errors.New("the answer does not prove that the broker holds the key of its principal; check bootstrap.servers")
	}
	const noSecurityLayer = 1 // the only choice that Kafka has
	choice := gssapi.WrapToken{EC: offer.EC, SndSeqNum: h.sequence, Payload: []byte{noSecurityLayer, 0, 0, 0}}
	if err := choice.SetCheckSum(h.key, keyusage.GSSAPI_INITIATOR_SEAL); err != nil {
		return nil, err
	}
	return choice.Marshal()
}
