package capture

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connectors/postgres/internal/pgsql"
)

// snapshot sends the tables that at has not copied.
//
// With the name of an exported snapshot, their rows are exactly those at the
// slot's start. Without one they are newer, and streaming still starts where it
// would have: it repeats changes that the rows show already, and has the deletes
// of rows that an interrupted snapshot sent.
func (s *source) snapshot(ctx context.Context, at position, exported string, attached func()) error {
	conn, err := dial(ctx, s.Connection, s.timing.answer, inBulk(func() {}))
	if err != nil {
		return err
	}
	defer pgsql.HangUp(conn)
	begin := "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
	if exported != "" {
		begin += "; SET TRANSACTION SNAPSHOT " + pgsql.QuoteLiteral(exported)
	}
	if err := pgsql.Begin(ctx, conn, begin, setupSQL(forTransaction)); err != nil {
		return racing(classify("begin the snapshot", err), codeUndefinedObject, "22023") // the exporter is gone
	}
	if exported == "" && s.streams() {
		v, err := readServer(ctx, conn, s.Slot)
		if err == nil {
			err = v.isOf(*s.history.Load())
		}
		if err != nil {
			return err
		}
		at.sent = max(at.sent, v.walEnd)
	}
	p, err := readPublication(ctx, conn, s.Publication)
	if err != nil {
		return err
	}
	tables := slices.DeleteFunc(s.captured(p), func(t listed) bool { return !s.filter.snapshots.admits(t.String()) })
	digests := digestsOf(tables)
	done := max(0, slices.Index(digests, at.copied))
	s.task.Monitor.Note("snapshot", "locking the tables against DDL")
	for _, t := range tables[done:] {
		if err := lock(ctx, conn, t); err != nil {
			return err
		}
	}
	attached()

	c := copier{source: s, ctx: ctx, first: done == 0, origin: origin{lsn: at.commit, micros: time.Now().UnixMicro()}}
	at.debezium = false
	for i := done; i < len(tables); i++ {
		s.task.Monitor.Note("snapshot", fmt.Sprintf("reading %s, table %d of %d", tables[i], i+1, len(tables)))
		s.task.Monitor.Gauge("snapshot_tables_left", float64(len(tables)-i))
		at.copied, at.copying = digests[i], tables[i].String()
		if err := c.copy(conn, tables[i], at, digests[i+1]); err != nil {
			return err
		}
	}
	at.snapshot, at.copied, at.copying = false, "", ""
	if c.held != nil {
		c.held.after = at
		if err := c.endTable("last"); err != nil {
			return err
		}
	}
	s.out.advance(at)
	s.task.Monitor.Note("snapshot", "")
	s.task.Monitor.Gauge("snapshot_tables_left", 0)
	s.task.Log.Info("Read the snapshot", "tables", len(tables)-done, "rows", c.rows)
	return nil
}

// digestsOf identifies each leading run of tables, from none to all. A stored
// digest matches none once a table has come before those that it stands for.
func digestsOf(tables []listed) []string {
	digests := []string{""}
	hash := sha256.New()
	for _, t := range tables {
		fmt.Fprintln(hash, t.oid, t.quoted())
		digests = append(digests, fmt.Sprintf("%.8x", hash.Sum(nil)))
	}
	return digests
}

// pg_class is read as of the snapshot, and the functions as of now.
const rewrittenQuery = `
SELECT to_regclass($2) IS DISTINCT FROM $1::oid OR EXISTS (
  SELECT FROM pg_class WHERE relkind = 'r' AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)
  AND oid = ANY (ARRAY(SELECT relid::oid FROM pg_partition_tree($1::oid)) || $1::oid))`

// lock keeps t as it is. A table that was rewritten after the snapshot began would read as empty.
func lock(ctx context.Context, conn *pgx.Conn, t listed) error {
	var rewritten bool
	_, err := conn.Exec(ctx, "SELECT FROM "+t.from()+" LIMIT 0") // LOCK TABLE needs more than grants on columns
	if err == nil {
		err = conn.QueryRow(ctx, rewrittenQuery, t.oid, t.quoted()).Scan(&rewritten)
	}
	if rewritten {
		return connect.Transient(fmt.Errorf("%s was rewritten or replaced as the snapshot began", t))
	}
	return racing(classify("read "+t.String(), err), pgsql.CodeNoTable)
}

// A copier turns the output of COPY into records. It holds each row back until
// the next comes, since an event says whether it is the last.
type copier struct {
	*source
	ctx     context.Context
	origin  origin
	first   bool // no row has been sent
	rows    int64
	reading *copying
	held    *copying // the table of the row that is held back
	row     []cell
	size    int
	err     error
}

type copying struct {
	*table
	during, after position
	position      connect.Position // during, which all its rows share
	usual         connect.Value    // the source block that most of them share
	started       bool
}

func (c *copier) copy(conn *pgx.Conn, t listed, during position, digestAfter string) error {
	r, err := readPublished(c.ctx, conn, t)
	if err != nil {
		return err
	}
	// Excluded columns are not read, so they need no grant.
	r.key = c.keyOf(r)
	r.attributes = slices.DeleteFunc(r.attributes, func(a attribute) bool {
		return !c.filter.columns.admits(r.String()+"."+a.name) && !slices.Contains(r.key, a.name)
	})
	c.reading = &copying{table: c.compile(r), during: during, after: during, position: c.positionOf(during)}
	c.reading.after.copied = digestAfter
	c.reading.usual = c.sourceBlock(c.reading.table, c.origin, "true")

	columns := r.names()
	for i, name := range columns {
		columns[i] = pgsql.QuoteName(name)
	}
	query := "SELECT " + strings.Join(columns, ", ") + " FROM " + t.from()
	if t.rowFilter != "" {
		query += " WHERE " + t.rowFilter
	}
	_, err = conn.PgConn().CopyTo(c.ctx, c, "COPY ("+query+") TO STDOUT")
	if c.err != nil {
		return c.err
	}
	return racing(classify("read "+t.String(), err), pgsql.CodeNoColumn)
}

// Write takes one row, as the protocol frames them.
func (c *copier) Write(line []byte) (int, error) {
	switch {
	case c.held == nil:
	case c.held != c.reading:
		c.err = c.endTable("last_in_data_collection")
	case c.held.started:
		c.err = c.send(c.held.usual, c.held.during, c.held.position)
	default:
		mark := "first_in_data_collection"
		if c.first {
			mark = "first"
		}
		c.err = c.send(c.sourceBlock(c.held.table, c.origin, mark), c.held.during, c.held.position)
	}
	if c.err != nil {
		return 0, c.err
	}
	var ok bool
	c.held, c.size = c.reading, len(line)
	if c.row, ok = parseCopyLine(c.row[:0], string(line), c.held.width); !ok {
		c.err = errors.New("read " + c.held.String() + ": COPY sent a row that does not fit the table's columns")
	}
	return len(line), c.err
}

func (c *copier) endTable(mark string) error {
	return c.send(c.sourceBlock(c.held.table, c.origin, mark), c.held.after, c.positionOf(c.held.after))
}

func (c *copier) send(sourceBlock connect.Value, at position, stored connect.Position) error {
	t := c.held
	t.started, c.first = true, false
	c.rows++
	record := connect.Record{Topic: t.topic, Key: t.keyOf(c.row), Value: t.envelope("r", nil, c.row, sourceBlock), Position: stored}
	if c.out.put(at, t.weigh(c.size), record) {
		return c.out.awaitRoom(c.ctx, nil)
	}
	return nil
}
