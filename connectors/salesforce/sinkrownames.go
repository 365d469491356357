package salesforce

import (
	"context"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connectors/salesforce/internal/sfapi"
)

// Rows names each record's row by its Id or external id. One with neither only adds.
func (s *objectSink) Rows(_ context.Context, records []connect.Record) ([]connect.Row, error) {
	batch := &connect.Batch{Records: records}
	changes, err := s.changesOf(batch)
	if err != nil {
		return nil, err
	}
	rows := make([]connect.Row, len(records))
	for i := range rows {
		_, rows[i].Err = batch.Outcome(i)
	}
	for _, c := range changes {
		if c.identity.Name == "" {
			continue
		}
		row := connect.Row{
			Table: c.object.Name, Key: []string{c.keys[0].value}, Fields: []string{c.identity.Name},
			Deleted: c.target.Operation == sfapi.Delete,
		}
		for _, cell := range c.row {
			if cell.Name != c.identity.Name {
				row.Fields = append(row.Fields, cell.Name)
			}
		}
		rows[c.index] = row
	}
	return rows, nil
}
