//go:build nessie

package nessie

import (
	"encoding/base64"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/connectd-io/connectd/connect"
)

func scalarEncoder(typ iceberg.Type) encoder {
	switch t := typ.(type) {
	case iceberg.BooleanType:
		return scalar(boolOf)
	case iceberg.Int32Type:
		return scalar(integerOf[int32])
	case iceberg.Int64Type:
		return scalar(integerOf[int64])
	case iceberg.Float32Type:
		return scalar(floatOf[float32](32))
	case iceberg.Float64Type:
		return scalar(floatOf[float64](64))
	case iceberg.DecimalType:
		return scalar(decimalOf(t.Precision(), t.Scale()))
	case iceberg.DateType:
		return scalar(dateOf)
	case iceberg.TimeType:
		return scalar(timeOfDay)
	case iceberg.TimestampType, iceberg.TimestampTzType:
		return scalar(timestampOf)
	case iceberg.StringType:
		return scalar(textOf)
	case iceberg.UUIDType:
		return scalar(uuidOf)
	case iceberg.BinaryType:
		return scalar(bytesOf)
	case iceberg.FixedType:
		return scalar(fixedOf(t.Len()))
	}
	return func(connect.Value) (cell, *misfit) {
		return nil, &misfit{code: codeWrongType, reason: fmt.Sprintf("this sink cannot write the type %s: drop the field with a transform", typ), fatal: true}
	}
}

// scalar makes an encoder for the Arrow builder that appends a T.
func scalar[T any](convert func(connect.Value) (T, *misfit)) encoder {
	return func(v connect.Value) (cell, *misfit) {
		converted, why := convert(v)
		return func(b array.Builder) { b.(interface{ Append(T) }).Append(converted) }, why
	}
}

func boolOf(v connect.Value) (bool, *misfit) {
	switch strings.ToLower(strings.TrimSpace(v.String())) {
	case "true":
		return true, nil
	case "false":
		return false, nil
	}
	return false, wrongType(v, "a boolean")
}

// textOf writes nested values as JSON, and bytes as base64.
func textOf(v connect.Value) (string, *misfit) {
	switch v.Type() {
	case connect.TypeArray, connect.TypeMap, connect.TypeStruct:
		document, err := v.AppendJSON(nil)
		if err != nil {
			return "", wrongType(v, "one that JSON can hold")
		}
		return string(document), nil
	}
	text := v.String()
	if !utf8.ValidString(text) {
		return "", wrongType(v, "valid UTF-8")
	}
	return text, nil
}

func uuidOf(v connect.Value) (uuid.UUID, *misfit) {
	id, err := uuid.Parse(strings.TrimSpace(v.Text()))
	if err != nil || v.Type() != connect.TypeString {
		return id, wrongType(v, "a UUID")
	}
	return id, nil
}

// bytesOf reads text as base64, which is how JSON carries bytes.
func bytesOf(v connect.Value) ([]byte, *misfit) {
	if v.Type() == connect.TypeBytes {
		return v.Bytes(), nil
	}
	data, err := base64.StdEncoding.DecodeString(v.Text())
	if err != nil || v.Type() != connect.TypeString {
		return nil, wrongType(v, "bytes or base64")
	}
	return data, nil
}

func fixedOf(size int) func(connect.Value) ([]byte, *misfit) {
	return func(v connect.Value) ([]byte, *misfit) {
		data, why := bytesOf(v)
		if why == nil && len(data) != size {
			why = wrongType(v, fmt.Sprintf("of length %d", size))
		}
		return data, why
	}
}
