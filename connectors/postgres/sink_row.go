package postgres

import (
	"slices"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connectors/postgres/internal/pgsql"
)

// A row is a record made ready for its table.
type row struct {
	index int // in the batch
	shape *shape
	cells []cell // for shape.columns
}

const spareCells = 1024

// Where a cell came from. The key wins over the value.
const (
	fromNowhere byte = iota
	fromValue
	fromKey
)

// rowOf converts a change, and lists the fields that have no column.
func (t *target) rowOf(ch change) (r row, unknown []connect.Field, rejection *connect.Error) {
	clear(t.source)
	if rejection := t.setKey(ch.key); rejection != nil {
		return r, nil, rejection
	}
	for i, f := range ch.fields {
		c := t.columnAt(i, f.Name)
		switch {
		case !t.config.whitelisted(f.Name) && !slices.Contains(t.key, c):
		case c == nil:
			unknown = append(unknown, f)
		case c.Generated || t.source[c.place] == fromKey:
		default:
			if rejection := t.set(c, f.Value, fromValue); rejection != nil {
				return r, nil, rejection
			}
		}
	}
	if t.config.findsRows() || t.config.KeyMode == keyRecord {
		for _, c := range t.key {
			if t.source[c.place] == fromNowhere || !t.cells[c.place].valid {
				return r, nil, (&misfit{pgsql.CodeNotNull, "this part of the key is null or absent"}).in(t.Name, c.Name)
			}
		}
	}

	mode := t.config.Mode
	if ch.delete {
		mode = modeDelete
	}
	r.shape = t.shapeOf(mode)
	n := len(r.shape.columns)
	if len(t.spare) < n {
		t.spare = make([]cell, max(n, spareCells))
	}
	r.cells, t.spare = t.spare[:n:n], t.spare[n:]
	for i, c := range r.shape.columns {
		r.cells[i] = t.cells[c.place]
	}
	return r, unknown, nil
}

var misfitPlainKey = &misfit{pgsql.CodeWrongType, "the record's key is a single value, so pk.fields must name one column; for a key with fields, check key.converter"}

func (t *target) setKey(key []connect.Field) *connect.Error {
	if len(key) == 1 && key[0].Name == "" {
		if len(t.key) != 1 {
			return misfitPlainKey.in(t.Name, "")
		}
		return t.set(t.key[0], key[0].Value, fromKey)
	}
	for _, f := range key {
		if c := t.column(t.config.fold(f.Name)); slices.Contains(t.key, c) {
			if rejection := t.set(c, f.Value, fromKey); rejection != nil {
				return rejection
			}
		} else if len(t.config.KeyFields) == 0 {
			return (&misfit{pgsql.CodeNoColumn, "the record's key has this field and the table's key does not: set pk.fields to choose"}).in(t.Name, f.Name)
		}
	}
	return nil
}

var misfitTwoFields = &misfit{pgsql.CodeDuplicateColumn, "two fields differ by letter case alone, and both match this column"}

func (t *target) set(c *column, v connect.Value, source byte) *connect.Error {
	if t.source[c.place] == source {
		return misfitTwoFields.in(t.Name, c.Name)
	}
	t.source[c.place], t.cells[c.place] = source, cell{}
	if v.IsNull() {
		return nil
	}
	text, why := coerce(v, c.base, t.config.Zone.location)
	if why != nil {
		return why.in(t.Name, c.Name)
	}
	t.cells[c.place] = cell{text, true}
	return nil
}

// cell returns NULL for a column that the row lacks.
func (r row) cell(c *column) cell {
	if i := slices.Index(r.shape.columns, c); i >= 0 {
		return r.cells[i]
	}
	return cell{}
}
