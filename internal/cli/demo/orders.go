package demo

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// laterOrder is one for the user to send.
const laterOrder = `{"id":20,"item":"mug","quantity":1,"price":8.00}`

// orders returns what the demo sends, numbered. The bad ones, refused among them,
// lie between good ones, to show that they take none along.
func orders(refused []string) []*kgo.Record {
	values := slices.Concat([]string{
		`"item":"kettle","quantity":1,"price":39.90}`,
		`"item":"teapot","quantity":2,"price":24.50}`,
		`"item":"grinder","quanti`,
		`"item":"filters","quantity":12,"price":3.25}`,
		"\"item\":\"caf\xe9\",\"quantity\":1,\"price\":11.00}",
		`"item":"scale","quantity":1,"price":18.00}`,
		`"item":"cups","quantity":2,"price":6.40,"price":0.64}`,
		`"item":"thermos","quantity":3,"price":27.75}`,
	}, refused, []string{
		`"item":"strainer","quantity":1,"price":4.99}`,
	})
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Topic: ordersTopic, Value: fmt.Appendf(nil, `{"id":%d,%s`, i+1, value)}
	}
	return records
}
