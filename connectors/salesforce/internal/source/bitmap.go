package source

import (
	"encoding/hex"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/hamba/avro/v2"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connectors/salesforce/internal/sfapi"
)

var errBitmap = errors.New("a field bitmap in its ChangeEventHeader does not fit its schema")

// markedFields turns bitmaps into names such as Industry and BillingAddress.City.
// In 0x<hex>, bit i stands for the event's field i; in <n>-0x<hex>, for part i of its field n.
func markedFields(event *avro.RecordSchema, bitmaps connect.Value) ([]string, error) {
	var names []string
	for _, entry := range bitmaps.Items() {
		parent, digits, isBitmap := strings.Cut(entry.Text(), "0x")
		fields, prefix := event.Fields(), ""
		if parent != "" {
			n, err := strconv.Atoi(strings.TrimSuffix(parent, "-"))
			if err != nil || n < 0 || n >= len(fields) {
				return nil, errBitmap
			}
			fields, prefix = partsOf(fields[n]), fields[n].Name()+"."
		}
		bits, err := hex.DecodeString(strings.Repeat("0", len(digits)%2) + digits)
		if !isBitmap || err != nil {
			return nil, errBitmap
		}
		slices.Reverse(bits)
		for i := range 8 * len(bits) {
			if bits[i/8]>>(i%8)&1 == 0 {
				continue
			}
			if i >= len(fields) {
				return nil, errBitmap
			}
			names = append(names, prefix+fields[i].Name())
		}
	}
	return names, nil
}

func partsOf(compound *avro.Field) []*avro.Field {
	for _, branch := range sfapi.Branches(compound.Type()) {
		if record, ok := branch.(*avro.RecordSchema); ok {
			return record.Fields()
		}
	}
	return nil
}
