package capture

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connectors/postgres/internal/pgsql"
)

// server is the state of the server and of the slot.
type server struct {
	database string
	walLevel string
	standby  bool
	walEnd   pglogrepl.LSN

	hasSlot            bool
	slotDatabase       string
	slotPlugin         string
	holder             int32 // a pid, or zero
	restart, confirmed pglogrepl.LSN
	invalid            bool // the server has removed WAL that the slot needs
}

// to_jsonb reads the columns that older servers lack.
const serverQuery = `
SELECT current_database(), current_setting('wal_level'), pg_is_in_recovery(),
       (CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END)::text,
       s.slot_name IS NOT NULL, coalesce(s.database, ''), coalesce(s.plugin, ''), coalesce(s.active_pid, 0),
       coalesce(s.restart_lsn, '0/0')::text, coalesce(s.confirmed_flush_lsn, '0/0')::text,
       to_jsonb(s) @> '{"wal_status": "lost"}' IS TRUE OR to_jsonb(s) @> '{"conflicting": true}' IS TRUE
         OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL
FROM (SELECT) one LEFT JOIN pg_replication_slots s ON s.slot_name = $1`

func readServer(ctx context.Context, conn *pgx.Conn, slot string) (v server, err error) {
	err = conn.QueryRow(ctx, serverQuery, slot).Scan(&v.database, &v.walLevel, &v.standby, &v.walEnd,
		&v.hasSlot, &v.slotDatabase, &v.slotPlugin, &v.holder, &v.restart, &v.confirmed, &v.invalid)
	return v, classify("look at the replication slot", err)
}

// look reads the server's state, and shows operators what the slot holds back.
func (s *source) look(ctx context.Context) (v server, err error) {
	err = s.catalog.use(ctx, func(ctx context.Context, conn *pgx.Conn) (err error) {
		v, err = readServer(ctx, conn, s.Slot)
		return err
	})
	if err == nil && s.streams() && v.restart > 0 && v.confirmed > 0 {
		retained := float64(max(v.walEnd, v.restart) - v.restart)
		s.task.Monitor.Gauge("retained_wal_bytes", retained)
		s.task.Monitor.Gauge("unconfirmed_wal_bytes", float64(max(v.walEnd, v.confirmed)-v.confirmed))
		s.task.Monitor.Note("slot", fmt.Sprintf("%s retains %.0f MiB of WAL", s.Slot, retained/(1<<20)))
	}
	return v, err
}

// unfit returns what keeps the config from ever streaming from this server.
func (v server) unfit(slot string) error {
	switch {
	case v.walLevel != "logical":
		return fmt.Errorf("the server's wal_level is %s; set it to logical and restart the server", v.walLevel)
	case v.hasSlot && v.slotPlugin == "":
		return fmt.Errorf("the slot %q is a physical one; choose another slot.name", slot)
	case v.hasSlot && v.slotDatabase != v.database:
		return fmt.Errorf("the slot %q belongs to the database %q; choose another slot.name", slot, v.slotDatabase)
	case v.hasSlot && v.slotPlugin != "pgoutput":
		return fmt.Errorf("the slot %q decodes with %s, and only pgoutput can be read; choose another slot.name, and reset the connector's offsets", slot, v.slotPlugin)
	}
	return nil
}

// gap says why the slot cannot give the changes after at, or is empty if it can.
func (s *source) gap(v server, at position) string {
	trustsSlot := s.OffsetMismatch == "trust_slot" || s.OffsetMismatch == "trust_greater_lsn" ||
		s.OffsetMismatch == "no_validation" && at.debezium
	switch {
	case at.commit == 0:
		return ""
	case !v.hasSlot:
		return fmt.Sprintf("does not exist, and the server's WAL is at %s", v.walEnd)
	case v.invalid:
		return fmt.Sprintf("was invalidated by the server at %s (see max_slot_wal_keep_size)", v.confirmed)
	case v.confirmed > at.commit && !trustsSlot:
		return fmt.Sprintf("is ahead, at %s: it was recreated, or something else read it", v.confirmed)
	case at.commit > v.walEnd && !v.standby:
		return fmt.Sprintf("is on a server whose WAL ends at %s: it was restored, or is another server", v.walEnd)
	}
	return ""
}

// prepare does all that comes before streaming: the publication, the slot and the snapshot.
func (s *source) prepare(ctx context.Context, attached func()) error {
	v, err := s.awaitSlot(ctx)
	if err != nil {
		return err
	}
	s.database = v.database
	sent := s.out.position()
	at, err := s.reconcile(v, sent)
	if err == nil && at.commit == 0 && sent.commit > 0 {
		err = s.oweSnapshot(ctx, sent, attached)
	}
	if err != nil {
		return err
	}
	// pgoutput fails on a change that is older than the publication, so that comes first.
	if !s.published {
		if err := s.catalog.use(ctx, s.publish); err != nil {
			return err
		}
		s.published = true
	}
	var exported export
	if at.commit == 0 {
		// A slot that exists is kept: it may hold the deletes of rows that an
		// earlier snapshot sent without a position ever being stored.
		at = position{commit: v.confirmed, snapshot: s.SnapshotMode != "no_data"}
		if !v.hasSlot || v.invalid {
			if exported, at.commit, err = s.createSlot(ctx, v.hasSlot); err != nil {
				return err
			}
			defer exported.release()
		}
	}
	s.out.advance(at)
	if at.snapshot {
		return s.snapshot(ctx, at, exported, attached)
	}
	return nil
}

// awaitSlot returns the state of a server that is fit, with a slot that is free or missing.
func (s *source) awaitSlot(ctx context.Context) (server, error) {
	v, err := s.look(ctx)
	if err == nil {
		err = v.unfit(s.Slot)
	}
	if err != nil || v.holder == 0 {
		return v, err
	}
	s.slotHeld = true
	return v, &connect.Error{Kind: connect.KindTransient, Code: "55006", Message: fmt.Sprintf(
		"the slot %q is held by the server's process %d: waiting for an earlier task's connection to end. If another connector uses the slot, choose another slot.name",
		s.Slot, v.holder)}
}

// reconcile returns where to go on from, which is the zero position to start afresh.
func (s *source) reconcile(v server, at position) (position, error) {
	gap := s.gap(v, at)
	if gap == "" {
		if at.commit > 0 && v.confirmed > at.commit {
			s.warn(fmt.Sprintf("The slot %q is at %s, past the offset's %s, and streaming goes on from the slot. Debezium leaves a slot so while its tables are idle; if the slot was recreated instead, changes are missing",
				s.Slot, v.confirmed, at.commit))
			at.commit, at.debezium = v.confirmed, false
		}
		return at, nil
	}
	lost := fmt.Sprintf("the connector's offset is at %s, and the slot %q %s", at.commit, s.Slot, gap)
	switch {
	case s.slotHeld && v.hasSlot && v.confirmed > at.commit:
		return at, fmt.Errorf("%s; its last holder may have stored a later offset: %w", lost, connect.ErrFenced)
	case s.snapshotsAfterGap():
		s.warn("Taking a new snapshot, which cannot show the rows deleted meanwhile: " + lost)
		return position{}, nil
	}
	return at, errors.New(lost + ". Changes since the offset cannot be read. To snapshot again, set snapshot.mode=when_needed, " +
		"or stop the connector, delete its offsets (DELETE /connectors/NAME/offsets) and resume it")
}

// oweSnapshot returns once Kafka's offset says that a whole snapshot is due. The
// old offset could pass for one of a new slot, and a crash would then skip the snapshot.
func (s *source) oweSnapshot(ctx context.Context, lost position, attached func()) error {
	owed := position{commit: lost.commit, snapshot: true, micros: time.Now().UnixMicro()} // equal to none on its way
	s.out.advance(owed)
	attached()
	for *s.stored.Load() != owed {
		select {
		case <-s.storedMoved:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	s.stored.Store(&position{}) // its LSN may be another server's, and must not be confirmed
	return nil
}

// An export is the snapshot at a new slot's start. It lasts until it is released.
type export struct {
	name string
	conn *pgx.Conn
}

func (e export) release() {
	if e.conn != nil {
		pgsql.HangUp(e.conn)
	}
}

func (s *source) createSlot(ctx context.Context, replace bool) (export, pglogrepl.LSN, error) {
	conn, err := dial(ctx, s.Connection, s.timing.answer, forReplication)
	if err != nil {
		return export{}, 0, err
	}
	slow := time.AfterFunc(time.Second, func() { s.task.Monitor.Note("slot", "being created, which waits for older transactions to end") })
	defer slow.Stop()
	name := pgsql.QuoteName(s.Slot)
	if replace {
		err = pglogrepl.DropReplicationSlot(ctx, conn.PgConn(), name, pglogrepl.DropReplicationSlotOptions{})
	}
	var made pglogrepl.CreateReplicationSlotResult
	if err == nil {
		made, err = pglogrepl.CreateReplicationSlot(ctx, conn.PgConn(), name, "pgoutput",
			pglogrepl.CreateReplicationSlotOptions{Mode: pglogrepl.LogicalReplication, SnapshotAction: "EXPORT_SNAPSHOT"})
	}
	var start pglogrepl.LSN
	if err == nil {
		start, err = pglogrepl.ParseLSN(made.ConsistentPoint)
	}
	if err != nil {
		pgsql.HangUp(conn)
		return export{}, 0, racing(classify("create the replication slot", err), codeDuplicateObject)
	}
	s.task.Log.Info("Created the replication slot", "slot", s.Slot, "lsn", start.String())
	s.task.Monitor.Note("slot", "")
	return export{made.SnapshotName, conn}, start, nil
}
