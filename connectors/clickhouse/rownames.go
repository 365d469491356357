package clickhouse

import (
	"context"
	"fmt"

	"github.com/connectd-io/connectd/connect"
)

// Rows says that a record only adds, unless the table's engine lets one row
// replace another. Which row that is, the server decides by expressions of its own.
func (s *sink) Rows(ctx context.Context, records []connect.Record) ([]connect.Row, error) {
	rows, byTopic := make([]connect.Row, len(records)), map[string]connect.Row{}
	for i := range records {
		topic := records[i].Topic
		row, known := byTopic[topic]
		if !known {
			name, err := s.config.tableName(topic)
			if err != nil {
				return nil, err
			}
			switch t, err := s.describeTable(ctx, name); {
			case isMissingTable(err) && s.config.Create:
			case err != nil:
				return nil, err
			case t.replaces:
				row.Err = fmt.Errorf("the engine of table %s may replace one row with another, and the sink cannot tell which", name)
			}
			byTopic[topic] = row
		}
		rows[i] = row
	}
	return rows, nil
}
