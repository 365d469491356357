package trino

import (
	"encoding/hex"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/connectd-io/connectd/connect"
)

var misfitUTF8 = &misfit{codeBadCast, "the text is not valid UTF-8: use a varbinary column"}

// text writes nested values as JSON. A limit of zero is none.
func text(typ string, limit int) speller {
	return func(v connect.Value) (string, *misfit) {
		content := v.String()
		if isNested(v.Type()) {
			document, err := v.AppendJSON(nil)
			if err != nil {
				return "", misfitUTF8
			}
			content = string(document)
		}
		if typ == "char" {
			content = strings.TrimRight(content, " ")
		}
		switch {
		case !utf8.ValidString(content):
			return "", misfitUTF8
		case limit > 0 && utf8.RuneCountInString(content) > limit:
			return "", &misfit{codeBadCast, fmt.Sprintf("the text is over the column's length of %d", limit)}
		case typ == "char":
			return cast(quoteText(content), fmt.Sprintf("char(%d)", limit)), nil
		}
		return quoteText(content), nil
	}
}

func spellBinary(v connect.Value) (string, *misfit) {
	if v.Type() != connect.TypeBytes && v.Type() != connect.TypeString {
		return "", wrongType(v, "bytes")
	}
	return fmt.Sprintf("X'%x%x'", v.Bytes(), v.Text()), nil
}

func spellUUID(v connect.Value) (string, *misfit) {
	id, err := hex.DecodeString(strings.ReplaceAll(v.Text(), "-", ""))
	if err != nil || len(id) != 16 || v.Type() != connect.TypeString {
		return "", wrongType(v, "a UUID")
	}
	return fmt.Sprintf("UUID '%x-%x-%x-%x-%x'", id[:4], id[4:6], id[6:8], id[8:10], id[10:]), nil
}
