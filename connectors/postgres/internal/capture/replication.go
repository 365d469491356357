package capture

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connectors/postgres/internal/pgsql"
)

// dialReplication opens a replication connection, whose session is its own, and reads the server's history.
func dialReplication(ctx context.Context, c pgsql.Connection, patience time.Duration, options ...func(*pgx.ConnConfig)) (*pgx.Conn, history, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := c.Dial(ctx, append(options, func(config *pgx.ConnConfig) { config.RuntimeParams["replication"] = "database" })...)
	if err != nil {
		return nil, history{}, err
	}
	h, err := setUpReplication(ctx, conn)
	if err != nil {
		pgsql.HangUp(conn)
		return nil, h, err
	}
	return conn, h, nil
}

func setUpReplication(ctx context.Context, conn *pgx.Conn) (history, error) {
	// A pooler that drops the replication parameter gives an ordinary session,
	// which knows no such command, and which must not be left with our settings.
	_, err := pglogrepl.IdentifySystem(ctx, conn.PgConn())
	if pg, ok := errors.AsType[*pgconn.PgError](err); ok && pg.Code == codeSyntax {
		return history{}, pgsql.ErrPooled
	}
	if err == nil {
		err = pgsql.SetUpSession(ctx, conn, setupSQL(forSession))
	}
	if err != nil {
		return history{}, classify("set up the session", err)
	}
	return readHistory(ctx, conn)
}

// isMissingFile is true of the history file of a timeline that pg_resetwal began, or that was deleted.
func isMissingFile(err error) bool {
	pg, ok := errors.AsType[*pgconn.PgError](err)
	return ok && pg.Code == codeUndefinedFile
}

// isOf returns a transient error unless v is the state of the server that has this history.
func (v server) isOf(h history) error {
	if v.started == h.started {
		return nil
	}
	return connect.Transient(errors.New("two connections led to different servers, as they may during a failover; the address must lead to one"))
}

// watchTimeline fails once a standby is on another timeline. Its stream goes on
// across the switch with no sign of it, so positions would name the old timeline.
func (s *source) watchTimeline(ctx context.Context) error {
	was := s.history.Load()
	if was == nil || !was.standby {
		return nil
	}
	conn, now, err := dialReplication(ctx, s.Connection, s.timing.answer)
	if err != nil {
		return nil //nolint:nilerr // the stream finds an outage, and a server may have no WAL sender to spare
	}
	pgsql.HangUp(conn)
	if now.started != was.started || now.present() == was.present() {
		return nil
	}
	return connect.Transient(fmt.Errorf("the standby has gone on to %s", now.present()))
}
