package main

import (
	"strconv"
	"strings"
	"testing"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connect/connecttest"
)

func TestConforms(t *testing.T) {
	var out strings.Builder
	connecttest.Sink(t, printSink(&out), func(t *testing.T) connecttest.Destination {
		out.Reset()
		return connecttest.Destination{
			Config: map[string]string{"field": "id"},
			Good:   func(id int) connect.Record { return recordWith("id", id) },
			Bad:    func(id int) connect.Record { return recordWith("other", id) },
			Written: func() (ids []int) {
				for line := range strings.Lines(out.String()) {
					id, err := strconv.Atoi(strings.Trim(line, "\"\n"))
					if err != nil {
						t.Fatal(err)
					}
					ids = append(ids, id)
				}
				return ids
			},
		}
	})
}

func recordWith(field string, id int) connect.Record {
	return connect.Record{Value: connect.Struct(connect.Field{Name: field, Value: connect.Int64(int64(id))})}
}
