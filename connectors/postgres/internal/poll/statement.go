package poll

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// A statement reads the rows after a position. After the table's columns it
// returns the parts of the key and the tiebreak, each in 8 bytes.
type statement struct {
	sql     string
	formats []int16
	order   int64 // see run
	hasTies bool
}

// statementFor reads up to an id of limit, or up to and without a stamp of limit.
func (s *settings) statementFor(l *layout, sh *shape, from position, limit int64) statement {
	var st statement
	var outputs []string
	output := func(sql string, binary bool) {
		format := int16(pgx.TextFormatCode)
		if binary {
			format = pgx.BinaryFormatCode
		}
		outputs, st.formats = append(outputs, sql), append(st.formats, format)
	}
	for i, d := range sh.decoders {
		output(l.columns[i].sql()+d.cast, d.binary)
	}
	if s.Mode == "bulk" {
		st.sql = "SELECT " + strings.Join(outputs, ", ") + " FROM " + l.from
		return st
	}

	var parts, conditions []string
	if len(l.timestamps) > 0 {
		timestamp := joinSQL(l.timestamps)
		if len(l.timestamps) > 1 { // an index on a lone column serves no coalesce of it
			timestamp = "coalesce(" + timestamp + ")"
		}
		output(timestamp, true)
		parts, conditions = append(parts, timestamp), append(conditions, fmt.Sprintf("%s < '%s'", timestamp, stamp(limit)))
	} else {
		conditions = append(conditions, fmt.Sprintf("%s <= '%d'::int8", l.incrementing.sql(), limit))
	}
	if l.incrementing != nil {
		output(l.incrementing.sql()+"::int8", true)
		parts, conditions = append(parts, l.incrementing.sql()), append(conditions, l.incrementing.sql()+" IS NOT NULL")
	}
	order := strings.Join(parts, ", ")
	if from.started {
		conditions = append(conditions, fmt.Sprintf("(%s) > (%s)", order, l.literal(from.done)))
	}
	if tiebreak := l.tiebreak(); tiebreak != "" {
		output(tiebreak+"::int8", true)
		st.hasTies, st.order = true, int64(crc32.ChecksumIEEE([]byte(order+", "+tiebreak+l.typesBehind(tiebreak))))
		if from.run.count > 0 && from.run.order == st.order {
			conditions = append(conditions, fmt.Sprintf("((%s) <> (%s) OR %s >= '%d'::int8)", order, l.literal(from.run.key), tiebreak, from.run.tiebreak))
		}
		order += ", " + tiebreak
	}
	st.sql = fmt.Sprintf("SELECT %s FROM %s WHERE %s ORDER BY %s\n%s",
		strings.Join(outputs, ", "), l.from, strings.Join(conditions, " AND "), order, s.QuerySuffix)
	return st
}

// typesBehind spells the types of the columns in sql, on which their text and its hash depend.
func (l *layout) typesBehind(sql string) (types string) {
	for _, c := range l.columns {
		if strings.Contains(sql, c.sql()) {
			types += fmt.Sprintf(" %d(%d)", c.typ, c.modifier)
		}
	}
	return types
}

// literal leaves a stamp untyped: a column with no zone ignores its offset.
func (l *layout) literal(k key) string {
	var parts []string
	if len(l.timestamps) > 0 {
		parts = append(parts, fmt.Sprintf("'%s'", k.timestamp))
	}
	if l.incrementing != nil {
		parts = append(parts, fmt.Sprintf("'%d'::int8", k.incrementing))
	}
	return strings.Join(parts, ", ")
}

// placeOf reads what a statement returns after the table's columns.
func (l *layout) placeOf(row [][]byte) (k key, tiebreak int64) {
	rest := row[len(l.columns):]
	next := func() (n int64) {
		if len(rest) > 0 {
			n, rest = int64(binary.BigEndian.Uint64(rest[0])), rest[1:]
		}
		return n
	}
	if len(l.timestamps) > 0 {
		k.timestamp = stamp(next())
	}
	if l.incrementing != nil {
		k.incrementing = next()
	}
	return k, next()
}

// leastDelay covers the moment between a transaction's start time and its first showing in pg_locks.
const leastDelay = time.Second

// limitOf turns how far l is settled into a statement's limit.
func (s *settings) limitOf(l *layout, settled int64) int64 {
	if len(l.timestamps) == 0 || settled == nowhere {
		return settled
	}
	before := stamp(settled).in(time.UTC).Add(-max(s.TimestampDelay, leastDelay)).Truncate(l.tick())
	return int64(earliestFrom(before, s.formatOf(l).zone))
}

func (s *settings) formatOf(l *layout) offsetFormat {
	f := offsetFormat{timestamp: s.byTimestamp(), incrementing: s.byIncrementing(), zone: time.UTC}
	if l.isLocal() {
		f.zone = s.Zone.Location
	}
	return f
}
