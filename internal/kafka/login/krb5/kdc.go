package krb5

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/asnAppTag"
	"github.com/jcmturner/gokrb5/v8/iana/errorcode"
	"github.com/jcmturner/gokrb5/v8/messages"

	"github.com/connectd-io/connectd/connect"
)

const (
	// headStart is how long a KDC may be silent before the next one is asked too.
	headStart = 500 * time.Millisecond

	// askTimeout is under a dial's own deadline, so that the error names the KDCs.
	askTimeout = 7 * time.Second

	largestAnswer = 1 << 20
)

var errNotAKDC = errors.New("the answer is not a KDC's")

func (c Config) kdcs(ctx context.Context, realm string) ([]string, error) {
	addresses := c.listedKDCs(realm)
	if len(addresses) > 0 {
		return addresses, nil
	}
	if !c.findsKDCsInDNS() {
		return nil, fmt.Errorf("krb5.conf names no KDC of the realm %s; add a kdc line under [realms], and check the realm's letter case", realm)
	}
	_, records, err := net.DefaultResolver.LookupSRV(ctx, "kerberos", "tcp", realm+".")
	for _, record := range records {
		addresses = append(addresses, net.JoinHostPort(record.Target, strconv.Itoa(int(record.Port))))
	}
	if len(addresses) == 0 { // Active Directory's DNS goes down with its KDCs
		return nil, connect.Transient(fmt.Errorf("krb5.conf names no KDC of the realm %s, and DNS gave none: %w", realm, err))
	}
	return addresses, nil
}

// ask returns the first answer of any KDC of a realm. A refusal is a [messages.KRBError].
// It tries them all by TCP, and then by UDP, which is all that some firewalls pass.
func (c Config) ask(ctx context.Context, realm string, request []byte) ([]byte, error) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	addresses, err := c.kdcs(ctx, realm)
	if err != nil {
		return nil, err
	}

	type result struct {
		answer []byte
		err    error
	}
	attempts := 2 * len(addresses)
	results := make(chan result, attempts)
	var failures []error
	var generic error // a KDC without its database gives this refusal, and another may do better
	for started := 0; len(failures) < attempts; {
		var next <-chan time.Time
		if started < attempts {
			network, address := []string{"tcp", "udp"}[started/len(addresses)], addresses[started%len(addresses)]
			running.Go(func() {
				answer, err := askOne(ctx, network, address, request)
				results <- result{answer, err}
			})
			started++
			next = time.After(headStart)
		}
		select {
		case <-next:
		case r := <-results:
			refusal, refused := errors.AsType[messages.KRBError](r.err)
			switch {
			case refused && refusal.ErrorCode == errorcode.KRB_ERR_GENERIC:
				generic = refusal
			case refused, r.err == nil:
				return r.answer, r.err
			}
			failures = append(failures, r.err)
		}
	}
	if generic != nil {
		return nil, generic
	}
	return nil, connect.Transient(fmt.Errorf("no KDC of the realm %s answers at %s: %w", realm, strings.Join(addresses, ", "), failures[0]))
}

func askOne(ctx context.Context, network, address string, request []byte) ([]byte, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	exchange := exchangeStream
	if network == "udp" {
		exchange = exchangeDatagram
	}
	answer, err := exchange(conn, request)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	var refusal messages.KRBError
	switch {
	case isReply(answer):
		return answer, nil
	case !decodes(func() error { return refusal.Unmarshal(answer) }):
		return nil, errNotAKDC
	case refusal.ErrorCode == errorcode.KDC_ERR_SVC_UNAVAILABLE, refusal.ErrorCode == errorcode.KRB_ERR_RESPONSE_TOO_BIG:
		return nil, errors.New(errorcode.Lookup(refusal.ErrorCode)) // another attempt may do better
	}
	return nil, refusal
}

// isReply reports whether an answer starts with the ASN.1 tag of an AS-REP or a TGS-REP.
func isReply(answer []byte) bool {
	const application = 0x60
	return len(answer) > 0 && (answer[0] == application|asnAppTag.ASREP || answer[0] == application|asnAppTag.TGSREP)
}

func exchangeStream(conn net.Conn, request []byte) ([]byte, error) {
	if _, err := conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(request))), request...)); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > largestAnswer {
		return nil, errNotAKDC
	}
	answer := make([]byte, size)
	_, err := io.ReadFull(conn, answer)
	return answer, err
}

func exchangeDatagram(conn net.Conn, request []byte) ([]byte, error) {
	if _, err := conn.Write(request); err != nil {
		return nil, err
	}
	answer := make([]byte, 64<<10)
	n, err := conn.Read(answer)
	return answer[:n], err
}
