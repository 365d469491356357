// Package reporter decides what becomes of a record that failed on its own.
//
// The record is first reported to every dead-letter destination, and then the
// [Handler] of its [Class] says whether the task goes on. No offset is
// committed before its dead letter is acknowledged.
//
// A program that embeds the worker needs only [Class], [Failure] and [Handler].
package reporter
