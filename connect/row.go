package connect

import "context"

// A RowNamer is a sink that can tell which row a record changes. A replay asks
// it, so that an old dead letter never overwrites what a later record wrote.
// For any other sink the record's topic and key stand for its row.
//
// The runtime opens a second sink for this, which it never writes to.
type RowNamer interface {
	Sink

	// Rows returns the row of each record, and changes nothing. A record that
	// Write would refuse for one of its values still has a row.
	Rows(ctx context.Context, records []Record) ([]Row, error)
}

// A Row is what one record changes in a destination. The zero Row says that
// the record only adds, so that no other can bear on it.
type Row struct {
	Table   string
	Key     []string // equal exactly when the destination holds two keys equal
	Fields  []string // those that the record sets, the key's included
	Deleted bool

	// Err says why Key cannot be told, and quotes no value. It is a
	// [KindBadRecord] if Write would refuse the record for the same reason.
	Err error
}
