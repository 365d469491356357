package demo

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// laterOrder is one for the user to send.
const laterOrder = `{"id":20,"item":"mug","quantity":1,"price":8.00}`

// orders returns what the demo sends. The bad ones, refused among them, lie
// between good ones, to show that they take none along.
func orders(refused []string) []*kgo.Record {
	values := slices.Concat([]string{
		`{"id":1,"item":"kettle","quantity":1,"price":39.90}`,
		`{"id":2,"item":"teapot","quantity":2,"price":24.50}`,
		`{"id":3,"item":"grinder","quanti`,
		`{"id":4,"item":"filters","quantity":12,"price":3.25}`,
		"{\"id\":5,\"item\":\"caf\xe9\",\"quantity\":1,\"price\":11.00}",
		`{"id":6,"item":"scale","quantity":1,"price":18.00}`,
		`{"id":7,"item":"cups","quantity":2,"price":6.40,"price":0.64}`,
		`{"id":8,"item":"thermos","quantity":3,"price":27.75}`,
	}, refused, []string{
		`{"id":12,"item":"strainer","quantity":1,"price":4.99}`,
	})
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Topic: ordersTopic, Value: []byte(value)}
	}
	return records
}
