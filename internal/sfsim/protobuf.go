package sfsim

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

// message is an encoded protocol buffer. Reading and writing fields by number
// keeps the simulator out of the global registry, where the connector's own
// eventbus.v1 types may be.
type message []byte

func (m message) with(number protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, number, protowire.BytesType), value)
}

func (m message) withString(number protowire.Number, value string) message {
	return m.with(number, []byte(value))
}

func (m message) withInt(number protowire.Number, value int) message {
	return protowire.AppendVarint(protowire.AppendTag(m, number, protowire.VarintType), uint64(value))
}

func (m message) withBool(number protowire.Number, value bool) message {
	return m.withInt(number, int(protowire.EncodeBool(value)))
}

// all returns each occurrence of a field: the content of a delimited one, else its encoding.
// It stops at malformed input.
func (m message) all(number protowire.Number) (values []message) {
	for len(m) > 0 {
		found, kind, size := protowire.ConsumeField(m)
		if size < 0 {
			break
		}
		if found == number {
			_, _, tagSize := protowire.ConsumeTag(m)
			value := m[tagSize:size]
			if kind == protowire.BytesType {
				value, _ = protowire.ConsumeBytes(value)
			}
			values = append(values, value)
		}
		m = m[size:]
	}
	return values
}

func (m message) bytes(number protowire.Number) []byte {
	if values := m.all(number); len(values) > 0 {
		return values[len(values)-1]
	}
	return nil
}

func (m message) string(number protowire.Number) string { return string(m.bytes(number)) }

func (m message) int(number protowire.Number) int {
	value, _ := protowire.ConsumeVarint(m.bytes(number))
	return int(int32(value))
}

// messageCodec passes messages through gRPC as they are.
type messageCodec struct{}

func (messageCodec) Name() string { return "proto" }

func (messageCodec) Marshal(v any) ([]byte, error) {
	m, ok := v.(message)
	if !ok {
		return nil, fmt.Errorf("cannot send a %T", v)
	}
	return m, nil
}

func (messageCodec) Unmarshal(data []byte, v any) error {
	m, ok := v.(*message)
	if !ok {
		return fmt.Errorf("cannot receive into a %T", v)
	}
	*m = append(message(nil), data...)
	return nil
}
