package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/connectd-io/connectd/connectors/postgres/internal/pgsql"
)

// A bulk statement gives its rows two more columns. They borrow the names of
// system columns, which no table's own column can have.
const (
	ordinal = "cmin"
	suspect = "cmax"
)

// sliceRows is how many rows one execution of a bulk statement takes. The server
// works on one slice while the next is sent, and needs no fresh memory for it.
const sliceRows = 512

// applyInBulk writes rows of one shape and distinct identities in one round
// trip. With screen it holds back, and returns, those that look set to break a
// constraint. That only nominates them: the server judges each later.
func (w *write) applyInBulk(ctx context.Context, rows []row, screen bool) ([]row, error) {
	s := rows[0].shape
	f := newFeed(s.columns, rows)
	ordinals, err := w.queryFeed(ctx, s.bulkSQL(f.sql(), screen), f, sliceRows)
	suspects := make([]row, len(ordinals))
	for i, n := range ordinals {
		suspects[i] = rows[n]
	}
	return suspects, err
}

func (s *shape) suitsBulk() bool {
	return len(s.columns) > 0 && (s.mode != modeUpdate && s.mode != modeAmend || len(s.values) > 0)
}

func fromSource(c *column) string { return "r." + c.quoted }

func (s *shape) bulkSQL(source string, screen bool) string {
	suspects := "SELECT 0 WHERE false"
	sql := "WITH r AS (" + source + ")"
	if signs := s.signsOfRefusal(); screen && len(signs) > 0 {
		// OFFSET 0 keeps each cast from being repeated in every sign.
		sql = fmt.Sprintf("WITH screened AS (SELECT *, (%s) IS TRUE AS %s FROM (%s OFFSET 0) r), r AS (SELECT * FROM screened WHERE NOT %[2]s)",
			strings.Join(signs, " OR "), suspect, source)
		suspects = "SELECT " + ordinal + " FROM screened WHERE " + suspect
	}

	sameKey := matches(s.key, fromSource)
	insert := fmt.Sprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %[2]s FROM r", s.Name, columnList(s.columns))
	update := fmt.Sprintf("UPDATE %s t SET %s FROM r WHERE %s", s.Name, assignments(s.values, fromSource), sameKey)
	var change string
	switch {
	case s.mode == modeInsert:
		change = insert
	case s.mode == modeUpdate:
		change = update
	case s.mode == modeAmend:
		change = update + " RETURNING r." + ordinal
		suspects += fmt.Sprintf(" UNION ALL SELECT %s FROM r WHERE %[1]s NOT IN (SELECT * FROM written)", ordinal)
	case s.mode == modeDelete:
		change = fmt.Sprintf("DELETE FROM %s t USING r WHERE %s", s.Name, sameKey)
	case len(s.values) == 0:
		change = fmt.Sprintf("%s WHERE NOT %s", insert, s.storedSQL(s.key))
	case s.suitsOnConflict():
		change = fmt.Sprintf("%s ON CONFLICT (%s) DO UPDATE SET %s", insert, columnList(s.key),
			assignments(s.values, func(c *column) string { return "excluded." + c.quoted }))
	default:
		sql += fmt.Sprintf(", updated AS (%s RETURNING r.%s)", update, ordinal)
		change = fmt.Sprintf("%s WHERE %s NOT IN (SELECT * FROM updated)", insert, ordinal)
	}
	return sql + ", written AS (" + change + ") " + suspects
}

// suitsOnConflict reports whether ON CONFLICT can serve. It builds and checks a
// whole new row even where it then updates, so the absent columns must neither
// fail a constraint nor spend a sequence.
func (s *shape) suitsOnConflict() bool {
	return !slices.ContainsFunc(s.Uniques, func(u uniqueIndex) bool { return u.Deferrable }) &&
		!slices.ContainsFunc(s.absent, func(c *column) bool {
			return c.required() || c.sequenced() || len(c.checks) > 0 ||
				slices.ContainsFunc(s.Checks, func(k checkConstraint) bool { return slices.Contains(k.Columns, c.Number) })
		})
}

// storedSQL is the condition that the table has a row like r in the given
// columns. OFFSET 0 keeps it an index probe, never a hash of the whole table.
func (s *shape) storedSQL(columns []*column) string {
	return fmt.Sprintf("EXISTS (SELECT FROM %s t WHERE %s OFFSET 0)", s.Name, matches(columns, fromSource))
}

// signsOfRefusal returns conditions on a row r, for the constraints that its
// own columns decide.
func (s *shape) signsOfRefusal() []string {
	if s.mode == modeDelete {
		return nil
	}
	var signs []string
	for _, c := range s.columns {
		if c.NotNull {
			signs = append(signs, fromSource(c)+" IS NULL")
		}
		for _, check := range c.checks {
			signs = append(signs, fmt.Sprintf("(SELECT NOT (%s) FROM (SELECT %s AS value) v)", check, fromSource(c)))
		}
	}
	for _, k := range s.Checks {
		if hasAll(s.columns, k.Columns) {
			signs = append(signs, "NOT ("+k.Expression+")")
		}
	}
	for _, k := range s.ForeignKeys {
		if !hasAll(s.columns, k.Columns) {
			continue
		}
		var given, same []string
		for i, c := range s.numbered(k.Columns) {
			given = append(given, fromSource(c)+" IS NOT NULL")
			same = append(same, "t."+pgsql.QuoteName(k.ParentColumns[i])+" = "+fromSource(c))
		}
		signs = append(signs, fmt.Sprintf("%s AND NOT EXISTS (SELECT FROM %s t WHERE %s OFFSET 0)",
			strings.Join(given, " AND "), k.Parent, strings.Join(same, " AND ")))
	}
	switch incomplete := slices.ContainsFunc(s.absent, (*column).required); {
	case s.mode == modeUpsert && incomplete:
		signs = append(signs, "NOT "+s.storedSQL(s.key))
	case s.mode == modeInsert && incomplete:
		signs = append(signs, "true")
	case s.mode == modeInsert && s.Readable:
		for _, u := range s.Uniques {
			if hasAll(s.columns, u.Columns) {
				signs = append(signs, s.storedSQL(s.numbered(u.Columns)))
			}
		}
	}
	return signs
}
