package krb5

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/types"
)

// readKeys returns the client's keys in a keytab, the newest first.
func readKeys(path string, client principal) ([]types.EncryptionKey, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the keytab: %w; check the option keyTab", err)
	}
	return parseKeytab(path, data, client)
}

func parseKeytab(path string, data []byte, client principal) ([]types.EncryptionKey, error) {
	table := keytab.New()
	if !decodes(func() error { return table.Unmarshal(data) }) {
		return nil, fmt.Errorf("%s is not a keytab, or is cut short; export it again, and copy it as a binary file", path)
	}
	slices.Reverse(table.Entries) // among keys of one version, the last written is the newest
	order := make([]int, len(table.Entries))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(table.Entries[b].KVNO, table.Entries[a].KVNO) })
	var keys []types.EncryptionKey
	var owners []string
	for _, i := range order {
		entry := table.Entries[i]
		owners = append(owners, entry.Principal.String())
		if entry.Principal.String() == client.String() && slices.Contains(ciphers, entry.Key.KeyType) {
			keys = append(keys, entry.Key)
		}
	}
	switch {
	case !slices.Contains(owners, client.String()):
		slices.Sort(owners)
		return nil, fmt.Errorf("the keytab %s has no key of %s, only of %q; check the option principal, whose letter case counts", path, client, slices.Compact(owners))
	case len(keys) == 0:
		return nil, fmt.Errorf("the keytab %s has no AES key of %s; export it again with aes256-cts-hmac-sha1-96", path, client)
	}
	return keys, nil
}
