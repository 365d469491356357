package clickhouse

import (
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/connectd-io/connectd/connect"
)

// textOf keeps strings and bytes as they are, and writes nested values as JSON.
func textOf(v connect.Value) (string, *misfit) {
	switch v.Type() {
	case connect.TypeBytes:
		return string(v.Bytes()), nil
	case connect.TypeArray, connect.TypeMap, connect.TypeStruct:
		document, err := v.AppendJSON(nil)
		if err != nil {
			return "", &misfit{codeWrongType, "a string inside the value is not valid UTF-8, which JSON needs"}
		}
		return string(document), nil
	}
	return v.String(), nil
}

func encodeString(dst []byte, v connect.Value) ([]byte, *misfit) {
	text, why := textOf(v)
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...), why
}

func fixedString(size int) encoder {
	return func(dst []byte, v connect.Value) ([]byte, *misfit) {
		text, why := textOf(v)
		if len(text) > size {
			return nil, &misfit{codeTooLong, "the value is over the column's size of " + strconv.Itoa(size)}
		}
		return append(append(dst, text...), make([]byte, size-len(text))...), why
	}
}

// enum takes a name or its number. Each of members reads 'name' = number.
func enum(size int, members []string) encoder {
	byName, isNumber := map[string]int64{}, map[int64]bool{}
	for _, member := range members {
		name, rest := unquote(member)
		number, err := strconv.ParseInt(strings.Trim(rest, " ="), 10, 16)
		if err != nil {
			return nil
		}
		byName[name], isNumber[number] = number, true
	}
	return func(dst []byte, v connect.Value) ([]byte, *misfit) {
		if number, ok := byName[v.Text()]; ok && v.Type() == connect.TypeString {
			return appendInt(dst, number, size), nil
		}
		if v.Type().IsInt() && isNumber[v.Int()] {
			return appendInt(dst, v.Int(), size), nil
		}
		return nil, wrongType(v, "a member of the enum")
	}
}

func encodeUUID(dst []byte, v connect.Value) ([]byte, *misfit) {
	id, err := hex.DecodeString(strings.ReplaceAll(v.Text(), "-", ""))
	if err != nil || len(id) != 16 || v.Type() != connect.TypeString {
		return nil, wrongType(v, "a UUID")
	}
	// It is stored as two 64-bit integers.
	slices.Reverse(id[:8])
	slices.Reverse(id[8:])
	return append(dst, id...), nil
}

func encodeIPv4(dst []byte, v connect.Value) ([]byte, *misfit) {
	address, err := netip.ParseAddr(v.Text())
	if err != nil || !address.Is4() {
		return nil, wrongType(v, "an IPv4 address")
	}
	return binary.LittleEndian.AppendUint32(dst, binary.BigEndian.Uint32(address.AsSlice())), nil
}

func encodeIPv6(dst []byte, v connect.Value) ([]byte, *misfit) {
	address, err := netip.ParseAddr(v.Text())
	if err != nil || address.Zone() != "" {
		return nil, wrongType(v, "an IPv6 address")
	}
	octets := address.As16()
	return append(dst, octets[:]...), nil
}
