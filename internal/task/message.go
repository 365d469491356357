package task

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/connectd-io/connectd/connect"
)

func messageOf(r *kgo.Record) *connect.Message {
	m := new(connect.Message)
	fillMessage(m, r)
	return m
}

func fillMessage(m *connect.Message, r *kgo.Record) {
	*m = connect.Message{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Key: r.Key, Value: r.Value}
	if r.Timestamp.UnixMilli() >= 0 { // Kafka's "none" is -1
		m.Timestamp = r.Timestamp
	}
	if len(r.Headers) > 0 {
		m.Headers = make([]connect.Header, len(r.Headers))
		for i, h := range r.Headers {
			m.Headers[i] = connect.Header{Name: h.Key, Value: h.Value}
		}
	}
}

func sizeOf(m *connect.Message) int {
	if m == nil {
		return 0
	}
	size := len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		size += len(h.Name) + len(h.Value)
	}
	return size
}

// detach copies a message out of its fetch, all of which a dead letter would
// else keep in memory until the commit.
func detach(m *connect.Message) *connect.Message {
	if m == nil {
		return nil
	}
	own := *m
	own.Key, own.Value, own.Headers = bytes.Clone(m.Key), bytes.Clone(m.Value), nil
	for _, h := range m.Headers {
		own.Headers = append(own.Headers, connect.Header{Name: h.Name, Value: bytes.Clone(h.Value)})
	}
	return &own
}
