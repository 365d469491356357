package postgres

import (
	"context"
	"iter"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// A statement runs once for each set of parameters, which are in the binary format.
type statement struct {
	sql    string
	params iter.Seq[[][]byte]
}

func once(sql string, params ...[]byte) statement {
	return statement{sql, func(yield func([][]byte) bool) { yield(params) }}
}

// pipeline runs statements in one round trip, and returns the first column of
// every row. They are not kept prepared, since the best join changes as a table
// grows. meanwhile runs while the server works.
//
// A sync follows each step, because only a sync starts the server's idle
// timeout: without it, a worker that froze midway would hold its locks for good.
func (s *sink) pipeline(ctx context.Context, meanwhile func(), statements ...statement) ([][]byte, error) {
	p := s.conn.PgConn().StartPipeline(ctx)
	defer p.Close()
	for _, st := range statements {
		p.SendPrepare("", st.sql, nil)
		p.SendPipelineSync()
		for params := range st.params {
			p.SendQueryPrepared("", params, []int16{pgtype.BinaryFormatCode}, nil)
			if err := p.Sync(); err != nil {
				return nil, err
			}
		}
	}

	meanwhile()

	var values [][]byte
	for {
		answer, err := p.GetResults()
		if answer == nil || err != nil {
			return values, err
		}
		if reader, hasRows := answer.(*pgconn.ResultReader); hasRows {
			result := reader.Read()
			if result.Err != nil {
				return nil, result.Err
			}
			for _, row := range result.Rows {
				values = append(values, row[0])
			}
		}
	}
}
