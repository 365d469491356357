package postgres

import (
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/connectd-io/connectd/connect"

	"github.com/connectd-io/connectd/connectors/postgres/internal/pgsql"
)

// A misfit is why a record cannot become a row. Its text holds no value.
type misfit struct{ code, text string }

// in makes the rejection for a column of a table. column may be empty.
func (m *misfit) in(table, column string) *connect.Error {
	pg := &pgconn.PgError{Code: m.code, ColumnName: column[:min(len(column), pgsql.MaxNameBytes)]}
	rejection := pgsql.Describe("write to "+table, pg, pgsql.Condition{Kind: connect.KindBadRecord, Type: connect.ErrorInvalid, Text: m.text})
	rejection.Err = nil
	return rejection
}
