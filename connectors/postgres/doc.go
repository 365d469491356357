// Package postgres writes Kafka records to PostgreSQL tables.
//
// A batch is one transaction. Its result equals applying the records one at a
// time, in order, with constraints immediate, where an upsert is an UPDATE of
// the fields present, else an INSERT. A row that the server refuses is rejected
// alone. Under exactly-once, offsets commit with the rows, in connectd_offsets.
//
// The runtime calls each task from one goroutine, so tasks hold no locks.
package postgres
