package converter

import (
	"fmt"
	"slices"
	"strings"

	"github.com/connectd-io/connectd/connect"
)

// A mismatch is why a value or a schema was refused, and where. Its path holds
// only names from the schema, never a map's keys, which are data.
type mismatch struct {
	reason string
	path   []string // innermost first
}

func mismatchf(format string, args ...any) *mismatch {
	return &mismatch{reason: fmt.Sprintf(format, args...)}
}

func wrongType(s *connect.Schema, v connect.Value) *mismatch {
	return mismatchf("the schema says %s, and the value is %s", s.Type, v.Type())
}

func outOfRange(s *connect.Schema) *mismatch {
	return mismatchf("the number does not fit %s", s.Type)
}

func (m *mismatch) in(field string) *mismatch {
	m.path = append(m.path, field)
	return m
}

// blame returns the per-record error, which opens with subject.
func (m *mismatch) blame(subject string) error {
	slices.Reverse(m.path)
	field := fmt.Sprintf("%.200s", strings.Join(m.path, "."))
	if field != "" {
		subject = fmt.Sprintf("%s: field %q", subject, field)
	}
	return &connect.Error{Kind: connect.KindBadRecord, Field: field, Message: subject + ": " + m.reason}
}

// forNull returns what a null or an absent value stands for under s.
func forNull(s *connect.Schema, useDefault bool) (connect.Value, *mismatch) {
	switch {
	case useDefault && !s.Default.IsNull():
		return s.Default, nil
	case s.Optional:
		return connect.Value{}, nil
	}
	return connect.Value{}, mismatchf("a required value is null or absent")
}
