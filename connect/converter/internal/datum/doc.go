// Package datum holds what the converters share: the fitting of values to
// schemas, Kafka Connect's logical types, and the limits on hostile input.
package datum

// A Source is the text of a schema. Name is what other schemas refer to it by.
type Source struct{ Name, Text string }
