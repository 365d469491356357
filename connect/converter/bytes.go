package converter

import (
	"context"

	"github.com/connectd-io/connectd/connect"
)

var bytesSchema = optional(connect.TypeBytes)

type bytesConverter struct{}

func (bytesConverter) Decode(_ context.Context, _ string, data []byte) (connect.Value, error) {
	if data == nil {
		return connect.Value{}, nil
	}
	return connect.Bytes(data).WithSchema(bytesSchema), nil
}

func (bytesConverter) Encode(_ context.Context, _ string, v connect.Value) ([]byte, error) {
	if !v.IsNull() && v.Type() != connect.TypeBytes {
		return nil, connect.BadRecordf("ByteArrayConverter writes only bytes, and got %s; use JsonConverter or StringConverter", v.Type())
	}
	return v.Bytes(), nil
}
