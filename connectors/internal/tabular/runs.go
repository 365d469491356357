package tabular

import "github.com/connectd-io/connectd/connect"

// WriteInRuns is a whole Write for a destination that takes a run of rows in
// one statement, and keeps the records' order.
//
// rowOf makes record i a row. join adds a row to the run unless it must begin
// the next; an empty run takes any. flush stores and empties the run, marks its
// records, and reports whether one of them stopped the batch.
func WriteInRuns[Row any](batch *connect.Batch, rowOf func(i int) (Row, error), join func(Row) bool, flush func() (stopped bool, err error)) error {
	for i := range batch.Records {
		row, rejection := rowOf(i)
		switch {
		case rejection == nil && join(row):
			continue
		case rejection != nil && connect.Classify(rejection).Kind != connect.KindBadRecord:
			return rejection
		case rejection != nil && !batch.StopOnReject:
			batch.Reject(i, rejection)
			continue
		}
		if stopped, err := flush(); stopped || err != nil {
			return err
		}
		if rejection != nil {
			batch.Reject(i, rejection)
			return nil
		}
		join(row)
	}
	_, err := flush()
	return err
}
