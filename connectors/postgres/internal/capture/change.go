package capture

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connectors/postgres/internal/pgsql"
)

func (d *decoder) handleChange(ctx context.Context, kind byte, oid uint32, body []byte, lsn pglogrepl.LSN) error {
	t, err := d.beginChange(oid, lsn)
	if t == nil {
		return err
	}
	c := &d.change
	if !c.parse(kind, string(body), t.width) {
		return fmt.Errorf("stream: the change at %s does not fit the columns of %s", lsn, t)
	}
	if t.lacksLabel(c.new) {
		// The server does not announce a table again when an enum of it grows.
		if err := d.describe(ctx, t.announcement); err != nil {
			return err
		}
		t = d.tables[oid]
		t.lacksLabel(c.new) // notes a label that has been renamed since
	}
	var before []cell
	if c.hasOld {
		for i := range c.new {
			if c.new[i].kind == cellUnchanged && c.old[i].kind == cellText {
				c.new[i] = c.old[i]
			}
		}
		if before = c.old; c.keyOnly {
			t.pad(before)
		}
	}
	knowsOldKey := c.hasOld && (!c.keyOnly || t.identityHasKey)

	switch {
	case kind == 'I':
		err = d.create(ctx, t.table, stepEvent, nil)
	case kind == 'D' && knowsOldKey:
		d.remove(t.table, t.keyOf(before), nil)
	case kind == 'D':
		d.remove(t.table, connect.Value{}, nil) // a key of defaults would name another row
	case knowsOldKey && t.key.differs(c.old, c.new):
		oldKey := t.keyOf(c.old)
		d.remove(t.table, oldKey, []connect.Field{{Name: "__debezium.newkey", Value: t.keyOf(c.new)}})
		err = d.create(ctx, t.table, stepNewKey, []connect.Field{{Name: "__debezium.oldkey", Value: oldKey}})
	case d.skips("u"), d.SkipUnchanged && c.hasOld && !c.keyOnly && !t.value.differs(c.old, c.new):
	default:
		d.add(stepEvent, d.event(t.table, "u", t.keyOf(c.new), before, c.new, nil))
	}
	if err != nil {
		return err
	}
	return d.endChange(ctx, t.weigh(len(body)+d.change.fetched))
}

func (d *decoder) event(t *table, op string, key connect.Value, before, after []cell, headers []connect.Field) connect.Record {
	return connect.Record{Topic: t.topic, Key: key, Value: t.envelope(op, before, after, d.sourceBlock(t, d.origin, "")), Headers: headers}
}

func (d *decoder) create(ctx context.Context, t *table, step int64, headers []connect.Field) error {
	if d.skips("c") {
		return nil
	}
	row := d.change.new
	if slices.ContainsFunc(row, func(c cell) bool { return c.kind == cellUnchanged }) {
		if err := d.fetchUnchanged(ctx, t, row); err != nil {
			return err
		}
	}
	d.add(step, d.event(t, "c", t.keyOf(row), nil, row, headers))
	return nil
}

func (d *decoder) remove(t *table, key connect.Value, headers []connect.Field) {
	if d.skips("d") {
		return
	}
	d.add(stepEvent, d.event(t, "d", key, d.change.old, nil, headers))
	if d.Tombstones && !key.IsNull() {
		d.add(stepTombstone, connect.Record{Topic: t.topic, Key: key, Headers: headers})
	}
}

func (d *decoder) truncate(t *table) {
	if d.skips("t") {
		d.warn(t.String() + " was truncated, which makes no event unless skipped.operations=none")
		return
	}
	d.add(stepEvent, d.event(t, "t", connect.Value{}, nil, nil, nil))
}

// fetchUnchanged reads from the table the TOASTed values of a row that has got a
// new key, since no consumer has an earlier value under that key to keep. What it
// reads may be newer than the change, and then a later event says the same.
func (d *decoder) fetchUnchanged(ctx context.Context, t *table, row []cell) error {
	var missing []int
	var selected, conditions []string
	var arguments [][]byte
	for _, c := range t.value.columns {
		if row[c.index].kind == cellUnchanged {
			missing, selected = append(missing, c.index), append(selected, pgsql.QuoteName(c.name))
		}
	}
	for i, a := range t.attributes {
		if a.identifies && row[i].kind == cellText {
			arguments = append(arguments, []byte(row[i].text))
			conditions = append(conditions, fmt.Sprintf("%s = $%d", pgsql.QuoteName(a.name), len(arguments)))
		}
	}
	if len(missing) == 0 {
		return nil
	}
	query := "SELECT " + strings.Join(selected, ", ") + " FROM " + t.quoted() + " WHERE " + strings.Join(conditions, " AND ") + " LIMIT 2"
	var found [][][]byte
	err := d.catalog.use(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		if err := awaitVisible(ctx, conn, d.origin.xid); err != nil {
			return err
		}
		result := conn.PgConn().ExecParams(ctx, query, arguments, nil, nil, nil).Read()
		found = result.Rows
		return classify("read "+t.String(), result.Err)
	})
	switch {
	case err != nil && connect.Classify(err).Kind == connect.KindTransient:
		return err
	case err != nil:
		d.warn(fmt.Sprintf("A row got a new key, and its unchanged TOAST values are sent as the placeholder; set REPLICA IDENTITY FULL, or mend this: %v", err))
	case len(found) == 1: // with none, a later change has deleted the row or moved it again
		for i, value := range found[0] {
			if row[missing[i]] = (cell{string(value), cellText}); value == nil {
				row[missing[i]].kind = cellNull
			}
			d.change.fetched += len(value)
		}
	}
	return nil
}
