package poll

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connectors/postgres/internal/pgsql"
)

const (
	noTables  = "no table matches yet: check the table lists, schema.pattern and table.types"
	onStandby = "a standby does not see the primary's open transactions, so a row that commits late can be skipped: " +
		"poll the primary, or poll by timestamp with timestamp.delay.interval.ms above the longest transaction plus the standby's lag"
)

// hiddenRows is empty unless row security applies to one of the tables.
func hiddenRows(tables ...table) string {
	i := slices.IndexFunc(tables, func(t table) bool { return t.Guarded })
	if i < 0 {
		return ""
	}
	return fmt.Sprintf("row security applies to %s, and a row that a policy hides is skipped: give the role BYPASSRLS to read them all", tables[i])
}

func warningf(key, format string, args ...any) connect.Problem {
	return connect.Problem{Key: key, Message: fmt.Sprintf(format, args...), Warning: true}
}

// Check tries each table's query, and warns wherever a row could be skipped.
func Check(ctx context.Context, c Config, shared Shared) []connect.Problem {
	s, problems := compile(c, shared)
	if len(problems) > 0 {
		return problems
	}
	conn, err := s.Connection.Dial(ctx)
	if err != nil {
		return []connect.Problem{s.Connection.Blame(err)}
	}
	defer pgsql.HangUp(conn)

	var standby bool
	err = inspect(ctx, conn, func() error {
		return pgsql.Classify("ask the server", conn.QueryRow(ctx, "SELECT pg_is_in_recovery()").Scan(&standby))
	})
	if err != nil {
		return []connect.Problem{{Key: "connection.url", Message: err.Error()}}
	}
	if s.Mode == "bulk" {
		problems = append(problems, warningf("mode", "bulk sends every row again at each poll, whatever the guarantee, and misses a row that comes and goes between two"))
	} else if standby {
		problems = append(problems, warningf("connection.url", onStandby))
	}
	var tables []table
	err = inspect(ctx, conn, func() (err error) {
		tables, err = s.findTables(ctx, conn)
		return err
	})
	if err != nil {
		return append(problems, connect.Problem{Key: s.tablesKey(), Message: err.Error()})
	}
	if len(tables) == 0 {
		problems = append(problems, warningf(s.tablesKey(), noTables))
	}
	for _, t := range tables {
		if t.Guarded {
			problems = append(problems, warningf(s.tablesKey(), "%s", hiddenRows(t)))
		}
		warnings, err := s.checkTable(ctx, conn, t)
		if problems = append(problems, warnings...); err != nil {
			problems = append(problems, connect.Problem{Key: s.tablesKey(), Message: err.Error()})
		}
		if conn.IsClosed() {
			break
		}
	}
	return problems
}

func (s *settings) tablesKey() string {
	switch {
	case s.MaskedQuery != "":
		return "query.masked"
	case s.Query != "":
		return "query"
	case len(s.Whitelist) > 0:
		return "table.whitelist"
	}
	return "table.include.list"
}

func (s *settings) checkTable(ctx context.Context, conn *pgx.Conn, t table) ([]connect.Problem, error) {
	l, err := s.tryQuery(ctx, conn, t)
	if err != nil || s.Mode == "bulk" {
		return nil, err
	}
	var warnings []connect.Problem
	if t.isStored() && (s.byTimestamp() && allNullable(l.timestamps...) || s.byIncrementing() && allNullable(*l.incrementing)) {
		warnings = append(warnings, warningf("validate.non.null", "a row of %s is never read while a column that it is polled by is null", t))
	}
	doubts := s.doubtsOfIDs
	if s.byTimestamp() {
		doubts = s.doubtsOfTimestamps
	}
	// Not the transaction of a poll, whose zone would hide the server's.
	err = inspect(ctx, conn, func() error {
		more, err := doubts(ctx, conn, l)
		warnings = append(warnings, more...)
		return pgsql.Classify("examine "+t.String(), err)
	})
	return warnings, err
}

// tryQuery has the server plan the query, which checks the role's rights and reads no row.
func (s *settings) tryQuery(ctx context.Context, conn *pgx.Conn, t table) (*layout, error) {
	defer func() { _, _ = conn.Exec(ctx, "ROLLBACK") }() // the next statement meets the same failure
	if err := s.begin(ctx, conn); err != nil {
		return nil, err
	}
	l, err := s.describe(ctx, conn, t)
	if err != nil {
		return nil, err
	}
	if _, err := s.prepare(ctx, conn, t, "EXPLAIN "+s.statementFor(l, s.shapeOf(l), position{}, 0).sql); err != nil {
		return nil, err
	}
	_, err = conn.PgConn().ExecPrepared(ctx, "", nil, nil, nil).Close()
	return l, pgsql.Classify("read "+t.String(), err)
}

func (s *settings) doubtsOfIDs(ctx context.Context, conn *pgx.Conn, l *layout) ([]connect.Problem, error) {
	const key = "incrementing.column.name"
	id := l.incrementing
	if !l.isStored() || id.sequence == 0 {
		return []connect.Problem{warningf(key, "column %q of %s is not known to be drawn from a sequence as its row is inserted: "+
			"a row that shows up after one with a higher id is skipped, unless its transaction was already writing by then", id.name, l)}, nil
	}
	var name string
	var ascends bool
	err := conn.QueryRow(ctx, "SELECT seqrelid::regclass::text, seqcache = 1 AND seqincrement > 0 AND NOT seqcycle FROM pg_catalog.pg_sequence WHERE seqrelid = $1",
		id.sequence).Scan(&name, &ascends)
	if err != nil || ascends {
		return nil, err
	}
	return []connect.Problem{warningf(key, "the sequence %s can hand out ids out of order, and such rows of %s are skipped: give it CACHE 1, NO CYCLE and a positive increment", name, l)}, nil
}

// examineTimestamps tells whether a default or a trigger may stamp inserts, and a trigger updates.
const examineTimestamps = `
WITH triggers AS (SELECT tgtype FROM pg_catalog.pg_trigger WHERE tgrelid = $1 AND tgenabled <> 'D' AND tgtype & 3 = 3) -- BEFORE, FOR EACH ROW
SELECT EXISTS (SELECT FROM triggers WHERE tgtype & 4 <> 0) OR EXISTS (
		SELECT FROM pg_catalog.pg_attrdef d JOIN pg_catalog.pg_attribute a ON a.attrelid = d.adrelid AND a.attnum = d.adnum
		WHERE d.adrelid = $1 AND a.attname = ANY ($2) AND pg_get_expr(d.adbin, d.adrelid) ~* 'now\(\)|_timestamp|localtimestamp'),
	EXISTS (SELECT FROM triggers WHERE tgtype & 16 <> 0),
	current_setting('TimeZone'),
	(SELECT bool_and(t::timestamp = t AT TIME ZONE $3) FROM generate_series(now(), now() + '1 year', '1 month') t)`

func (s *settings) doubtsOfTimestamps(ctx context.Context, conn *pgx.Conn, l *layout) (doubts []connect.Problem, err error) {
	const key = "timestamp.column.name"
	var names []string
	for _, c := range l.timestamps {
		names = append(names, c.name)
	}
	var stampsInserts, stampsUpdates, sameZone bool
	var serverZone string
	err = conn.QueryRow(ctx, examineTimestamps, l.OID, names, s.Zone.String()).Scan(&stampsInserts, &stampsUpdates, &serverZone, &sameZone)
	if err != nil {
		return nil, err
	}
	allowed := max(s.TimestampDelay, leastDelay).Round(time.Millisecond)
	switch {
	case !l.isStored() || !stampsInserts:
		doubts = append(doubts, warningf(key, "column %q of %s is not known to be set from the server's clock: a row is skipped if its timestamp is over %s "+
			"older than its transaction; default it to now(), or raise timestamp.delay.interval.ms", names[0], l, allowed))
	case !stampsUpdates:
		doubts = append(doubts, warningf(key, "no trigger sets column %q of %s on UPDATE: an update is missed unless it sets the column to the present time", names[0], l))
	}
	if !sameZone && slices.ContainsFunc(l.timestamps, column.isLocalTimestamp) {
		doubts = append(doubts, warningf("db.timezone", "is %s and the server's zone is %s: if the timestamps of %s, which store no zone, are in the server's, "+
			"rows are delayed or late commits skipped; set db.timezone to the zone that writers use", s.Zone, serverZone, l))
	}
	return doubts, nil
}
