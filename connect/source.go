package connect

import "context"

// A Source reads records from a system. One task owns it, and it resumes from
// [Task.Offset].
type Source interface {
	// Poll returns the next records, in order, each with its [Position]. With
	// none at hand it returns none, at once or within about a second.
	//
	// A source cannot skip input: what it cannot read is an error. After a
	// transient error Poll is called again and must go on where its last
	// records ended; any other error stops the task. Records returned beside
	// an error are not used.
	//
	// ctx has a deadline, and ends early when the task stops.
	Poll(ctx context.Context) ([]Record, error)

	// Close releases the source. Records that were polled and not committed
	// will be asked of the next one.
	Close() error
}

// A CommitListener is a source that wants to hear of commits, so that it can
// let go of what it no longer needs.
type CommitListener interface {
	Source

	// Committed is called between polls with the latest position of each
	// partition that moved. Kafka holds the position and all that came before
	// it. Errors count as Poll's do.
	Committed(ctx context.Context, positions []Position) error
}
