// Package capture reads a PostgreSQL database's rows and then its changes, as
// Debezium's events.
//
// One goroutine at a time, an attempt, talks to the server: it makes the slot,
// copies the tables and follows pgoutput. It fills an outbox that Poll empties.
// The outbox knows the position after all that was put in it, so an attempt that
// fails is replaced by one that goes on from there, as a new task would.
//
// The slot is never confirmed past a position that Kafka holds. A slot that is
// further on has therefore lost changes.
package capture
