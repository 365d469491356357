package capture

import (
	"context"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/connectd-io/connectd/connect"
)

// A decoder turns one connection's messages into records.
type decoder struct {
	*source
	resumed position
	at      position
	tables  map[uint32]*streamed // nil for one that is not captured

	inTransaction bool
	commit        pglogrepl.LSN // where the transaction's commit record starts
	origin        origin
	steps         int64 // of the changes at origin.lsn before this one

	change  change
	records []connect.Record // of this change
}

type streamed struct {
	*table
	announcement *pglogrepl.RelationMessage
}

// stream follows the slot from the outbox's position. It never returns nil.
func (s *source) stream(ctx context.Context, f *feed, attached func()) error {
	at := s.out.position()
	if err := s.startFeed(ctx, f, at.commit); err != nil {
		s.slotHeld = s.slotHeld || connect.Classify(err).Code == "55006"
		return err
	}
	// Only now that we hold the slot can it not change.
	v, err := s.lookAt(ctx, f.history)
	if err == nil && v.confirmed > at.commit {
		err = errSlotMoved
	}
	confirms := err == nil && s.FlushSource && s.FlushMode != "manual"
	f.report(ctx, func() pglogrepl.LSN {
		if !confirms {
			return 0
		}
		// Kafka may still hold a position past the fork of an earlier timeline.
		stored := s.stored.Load()
		return max(v.confirmed, min(stored.commit, f.history.fork(stored.timeline))) // some servers would move the slot back
	}, s.storedMoved)
	defer f.close()
	if err != nil {
		return err
	}
	s.slotHeld = false
	s.storedMoved.raise()
	attached()

	d := decoder{source: s, resumed: at, at: at, tables: map[uint32]*streamed{}, origin: origin{lastCommit: at.commit}}
	for {
		message, lsn, err := f.next()
		if err == nil {
			err = d.handle(ctx, message, lsn)
		}
		if err != nil {
			return s.explain(err)
		}
	}
}

func (s *source) explain(err error) error {
	if connect.Classify(err).Code != codeUndefinedObject {
		return err
	}
	return fmt.Errorf("%w; the slot holds changes from when the publication %q did not exist. Set publication.name to the one that it was read with, "+
		"or drop the slot and delete the connector's offsets to snapshot again", err, s.Publication)
}

// quoteOption quotes for a replication command, which knows no E'...' strings.
func quoteOption(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func (d *decoder) handle(ctx context.Context, message []byte, lsn pglogrepl.LSN) error {
	if message == nil {
		if !d.inTransaction && lsn > d.at.commit {
			// The part of a transaction that was sent before a restart stays in the position.
			d.at.commit, d.at.debezium = lsn, false
			d.out.advance(d.at)
		}
		return nil
	}
	if kind := message[0]; (kind == 'I' || kind == 'U' || kind == 'D') && len(message) > 5 {
		return d.handleChange(ctx, kind, binary.BigEndian.Uint32(message[1:]), message[5:], lsn)
	}
	parsed, err := pglogrepl.Parse(message)
	if err != nil {
		return fmt.Errorf("stream: cannot read the message of type %q at %s: %w", message[0], lsn, err)
	}
	switch m := parsed.(type) {
	case *pglogrepl.BeginMessage:
		d.inTransaction, d.commit = true, m.FinalLSN
		d.origin = origin{xid: m.Xid, micros: m.CommitTime.UnixMicro(), lastCommit: d.origin.lastCommit}
	case *pglogrepl.OriginMessage:
		d.origin.node, d.origin.nodeLSN = m.Name, m.CommitLSN
	case *pglogrepl.CommitMessage:
		d.inTransaction, d.origin.lastCommit = false, m.TransactionEndLSN
		d.at = position{commit: m.TransactionEndLSN, xid: d.origin.xid, micros: d.origin.micros, timeline: d.at.timeline, sent: d.at.sent}
		d.out.advance(d.at)
	case *pglogrepl.RelationMessage:
		return d.describe(ctx, m)
	case *pglogrepl.TruncateMessage:
		for _, oid := range m.RelationIDs {
			t, err := d.beginChange(oid, lsn)
			if t != nil {
				d.truncate(t.table)
				err = d.endChange(ctx, t.weigh(0))
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// beginChange counts a change, and returns its table if any of it is to be sent.
func (d *decoder) beginChange(oid uint32, lsn pglogrepl.LSN) (*streamed, error) {
	if d.steps += stepsPerChange; lsn != d.origin.lsn {
		d.origin.lsn, d.steps = lsn, 0
	}
	t, announced := d.tables[oid]
	if !announced {
		return nil, fmt.Errorf("stream: the change at %s is to table %d, which the server has not described", lsn, oid)
	}
	if d.resumed.covers(d.origin.xid, lsn, d.steps+stepsPerChange) {
		return nil, nil
	}
	return t, nil
}

// add queues a record of the current change, unless it was sent before a restart.
func (d *decoder) add(step int64, record connect.Record) {
	if step += d.steps; !d.resumed.covers(d.origin.xid, d.origin.lsn, step) {
		d.at = position{commit: d.commit, xid: d.origin.xid, lsn: d.origin.lsn, step: step, micros: d.origin.micros,
			timeline: d.at.timeline, sent: max(d.at.sent, d.commit+1)} // a fork at the commit record leaves it out
		record.Position = d.positionOf(d.at)
		d.records = append(d.records, record)
	}
}

func (d *decoder) endChange(ctx context.Context, bytes int) error {
	full := len(d.records) > 0 && d.out.put(d.at, bytes, d.records...)
	clear(d.records)
	if d.records = d.records[:0]; !full {
		return nil
	}
	return d.out.awaitRoom(ctx, time.After(d.timing.stall))
}

func (d *decoder) describe(ctx context.Context, m *pglogrepl.RelationMessage) error {
	name := tableName{m.Namespace, m.RelationName}
	if !d.filter.captures(name) {
		if known := d.tables[m.RelationID]; known != nil {
			d.warn(fmt.Sprintf("%s is now %s, which the filters leave out, so its changes are no longer sent", known, name))
		}
		d.tables[m.RelationID] = nil
		return nil
	}
	announced := make([]attribute, len(m.Columns))
	for i, c := range m.Columns {
		announced[i] = attribute{name: c.Name, typeOID: c.DataType, modifier: c.TypeModifier, identifies: c.Flags&1 != 0}
	}
	return d.catalog.use(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		if err := awaitVisible(ctx, conn, d.origin.xid); err != nil {
			return err
		}
		r, err := readRelation(ctx, conn, name, m.RelationID)
		if err != nil {
			return err
		}
		if known := d.tables[m.RelationID]; known != nil && len(r.attributes) == 0 {
			r.key = known.keyNames // the table has been dropped since
		}
		r.asAnnounced(announced, m.ReplicaIdentity == 'd')
		if err := r.readTypes(ctx, conn); err != nil {
			return err
		}
		d.tables[m.RelationID] = &streamed{d.compile(r), m}
		return nil
	})
}

// awaitVisible waits until other sessions see a transaction, which is streamed a
// moment before that. Behind a slow synchronous standby it gives up after a while.
func awaitVisible(ctx context.Context, conn *pgx.Conn, xid uint32) error {
	const query = `SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'transactionid' AND mode = 'ExclusiveLock' AND transactionid = $1::xid)`
	for deadline := time.Now().Add(5 * time.Second); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		var running bool
		if err := conn.QueryRow(ctx, query, xid).Scan(&running); err != nil || !running {
			return classify("wait for a transaction to show", err)
		}
	}
	return nil
}
