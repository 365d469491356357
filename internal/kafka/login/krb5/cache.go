package krb5

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/cryptobyte"

	"github.com/connectd-io/connectd/connect"
)

var (
	// cacheFormat starts version 4 of the file, which MIT Kerberos and Heimdal write.
	cacheFormat = []byte{5, 4}
	cacheType   = regexp.MustCompile(`^([A-Z]{2,}):`)
)

// CachedTGT returns the TGT that kinit left in a file. Without a path it reads the
// user's default cache. A name, unless it is empty, must be that of the ticket's client.
func CachedTGT(path, name string) (Ticket, error) {
	if path == "" {
		path = strings.TrimPrefix(os.Getenv("KRB5CCNAME"), "FILE:")
	}
	if path == "" {
		path = "/tmp/krb5cc_" + strconv.Itoa(os.Getuid())
	}
	if kind := cacheType.FindStringSubmatch(path); kind != nil {
		return Ticket{}, fmt.Errorf("a ticket cache of the type %s cannot be read; have kinit write a FILE: cache, or use a keytab", kind[1])
	}
	data, err := readFile(path)
	if err != nil {
		return Ticket{}, fmt.Errorf("read the ticket cache: %w; run kinit, or check the option ticketCache", err)
	}
	if len(data) >= len(cacheFormat) && !bytes.HasPrefix(data, cacheFormat) {
		return Ticket{}, fmt.Errorf("%s is not a ticket cache of version 4; check the option ticketCache", path)
	}
	tgt := parseCache(data)
	if tgt.Life <= 0 { // kinit may be writing the file just now, or waiting for a KDC that is down
		return Ticket{}, connect.Transient(fmt.Errorf("the ticket cache %s has no TGT that is still valid; run kinit", path))
	}
	if name != "" && name != tgt.client.String() && name != tgt.client.name.PrincipalNameString() {
		return Ticket{}, fmt.Errorf("the ticket cache %s is that of %s, not of %s; check the option principal", path, tgt.client, name)
	}
	return tgt, nil
}

// parseCache returns the TGT with the most life left, or a ticket with none.
//
// gokrb5's reader allocates as many addresses as the file claims to have, so one
// damaged byte could take all of the worker's memory.
func parseCache(data []byte) (best Ticket) {
	r := cacheReader{data}
	var header cryptobyte.String
	var owner principal
	if !r.Skip(len(cacheFormat)) || !r.ReadUint16LengthPrefixed(&header) || !r.readPrincipal(&owner) {
		return best
	}
	for {
		ticket, service, ok := r.readEntry()
		if !ok {
			return best
		}
		if service.name.Equal(ticketService(owner.realm)) && ticket.Life > best.Life {
			best = ticket
		}
	}
}

// A cacheReader's methods report whether the data held what they read.
type cacheReader struct{ cryptobyte.String }

// readEntry gives no life to an entry that holds a setting in place of a ticket.
func (r *cacheReader) readEntry() (ticket Ticket, service principal, ok bool) {
	const authAndStartTimes, renewalAndFlags = 4 + 4, 4 + 1 + 4
	var cipher uint16
	var end uint32
	var sealed, second []byte
	ok = r.readPrincipal(&ticket.client) && r.readPrincipal(&service) &&
		r.ReadUint16(&cipher) && r.readData(&ticket.key.KeyValue) &&
		r.Skip(authAndStartTimes) && r.ReadUint32(&end) && r.Skip(renewalAndFlags) &&
		r.skipList() && r.skipList() && // addresses and authorization data
		r.readData(&sealed) && r.readData(&second)
	ticket.key.KeyType = int32(cipher)
	if ok && decodes(func() error { return ticket.sealed.Unmarshal(sealed) }) {
		ticket.Life = time.Until(time.Unix(int64(end), 0))
	}
	return ticket, service, ok
}

func (r *cacheReader) readPrincipal(p *principal) bool {
	var nameType, parts uint32
	var text []byte
	if !r.ReadUint32(&nameType) || !r.ReadUint32(&parts) || !r.readData(&text) {
		return false
	}
	p.name.NameType, p.realm = int32(nameType), string(text)
	for range parts {
		if !r.readData(&text) {
			return false
		}
		p.name.NameString = append(p.name.NameString, string(text))
	}
	return true
}

func (r *cacheReader) skipList() bool {
	const typeBytes = 2
	var count uint32
	var item []byte
	ok := r.ReadUint32(&count)
	for ; ok && count > 0; count-- {
		ok = r.Skip(typeBytes) && r.readData(&item)
	}
	return ok
}

func (r *cacheReader) readData(data *[]byte) bool {
	var size uint32
	return r.ReadUint32(&size) && r.ReadBytes(data, int(size))
}
