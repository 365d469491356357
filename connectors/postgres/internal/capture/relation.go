package capture

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
)

// A relation is a table as it was when some rows were written.
type relation struct {
	tableName
	oid        uint32
	attributes []attribute
	key        []string
	types      map[uint32]pgType
	withheld   []string // generated columns, which pgoutput does not send
}

type attribute struct {
	name       string
	typeOID    uint32
	modifier   int32
	identifies bool // old rows carry it
	notNull    bool
	defaultSQL string
	generated  bool
	virtual    bool
}

type pgType struct {
	name      string
	kind      string // pg_type.typtype
	inner     uint32 // a domain's base, or an array's element
	modifier  int32  // a domain's
	delimiter string
	labels    []string // an enum's
}

const attributesQuery = `
SELECT a.attname, a.atttypid, a.atttypmod, a.attnotnull OR t.typnotnull, coalesce(pg_get_expr(d.adbin, d.adrelid), ''), a.attgenerated <> '', a.attgenerated = 'v',
       c.relreplident = 'f' OR EXISTS (SELECT FROM pg_index i WHERE i.indrelid = c.oid AND a.attnum = ANY (i.indkey)
         AND (c.relreplident = 'd' AND i.indisprimary OR c.relreplident = 'i' AND i.indisreplident))
FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid JOIN pg_type t ON t.oid = a.atttypid
LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum`

// Without a primary key a unique index serves, as in Debezium.
const keyQuery = `
SELECT a.attname
FROM (SELECT indkey, indnkeyatts FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
      WHERE indrelid = $1 AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
      ORDER BY indisprimary DESC, indisreplident DESC, c.relname LIMIT 1) i,
     unnest(i.indkey) WITH ORDINALITY k (attnum, place), pg_attribute a
WHERE a.attrelid = $1 AND a.attnum = k.attnum AND k.place <= i.indnkeyatts ORDER BY k.place`

const typesQuery = `
WITH RECURSIVE used (oid) AS (
  SELECT unnest($1::oid[])
  UNION SELECT CASE WHEN typtype = 'd' THEN typbasetype ELSE typelem END FROM used JOIN pg_type USING (oid))
SELECT t.oid, typname, typtype::text,
       CASE WHEN typtype = 'd' THEN typbasetype WHEN typoutput = 'array_out'::regproc THEN typelem ELSE 0 END, typtypmod, typdelim::text,
       ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder)
FROM used JOIN pg_type t USING (oid)`

// readRelation describes a table as the catalog has it, with every column.
func readRelation(ctx context.Context, conn *pgx.Conn, name tableName, oid uint32) (r relation, err error) {
	r = relation{tableName: name, oid: oid}
	rows, _ := conn.Query(ctx, attributesQuery, oid)
	r.attributes, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (a attribute, err error) {
		err = row.Scan(&a.name, &a.typeOID, &a.modifier, &a.notNull, &a.defaultSQL, &a.generated, &a.virtual, &a.identifies)
		return a, err
	})
	if err == nil {
		rows, _ = conn.Query(ctx, keyQuery, oid)
		r.key, err = pgx.CollectRows(rows, pgx.RowTo[string])
	}
	return r, classify("describe "+name.String(), err)
}

func (r *relation) readTypes(ctx context.Context, conn *pgx.Conn) error {
	oids := make([]uint32, len(r.attributes))
	for i, a := range r.attributes {
		oids[i] = a.typeOID
	}
	r.types = map[uint32]pgType{}
	var oid uint32
	var t pgType
	rows, _ := conn.Query(ctx, typesQuery, oids)
	_, err := pgx.ForEachRow(rows, []any{&oid, &t.name, &t.kind, &t.inner, &t.modifier, &t.delimiter, &t.labels}, func() error {
		r.types[oid], t = t, pgType{}
		return nil
	})
	return classify("describe the types of "+r.String(), err)
}

// readPublished describes a table with the columns that pgoutput would send.
func readPublished(ctx context.Context, conn *pgx.Conn, t listed) (r relation, err error) {
	if r, err = readRelation(ctx, conn, t.tableName, t.oid); err != nil {
		return r, err
	}
	// An older server lists generated columns that it does not send.
	listsGenerated := majorVersion(conn) >= generatedSince
	r.attributes = slices.DeleteFunc(r.attributes, func(a attribute) bool {
		listed := slices.Contains(t.columns, a.name)
		sent := listsGenerated && listed || t.columns == nil && t.withGenerated && !a.virtual
		if a.generated && !sent {
			r.withheld = append(r.withheld, a.name)
			return true
		}
		return t.columns != nil && !listed
	})
	err = r.readTypes(ctx, conn)
	return r, err
}

// asAnnounced replaces the catalog's columns with those that the stream gave,
// which are right for its rows however the table has changed since.
func (r *relation) asAnnounced(announced []attribute, identityIsPrimaryKey bool) {
	now := r.attributes
	r.attributes = slices.Clone(announced)
	for _, a := range now {
		if a.generated && !slices.Contains(r.names(), a.name) {
			r.withheld = append(r.withheld, a.name)
		}
	}
	var identity []string
	for i := range r.attributes {
		a := &r.attributes[i]
		if j := slices.IndexFunc(now, func(b attribute) bool { return b.name == a.name && b.typeOID == a.typeOID }); j >= 0 {
			a.notNull, a.defaultSQL, a.generated = now[j].notNull, now[j].defaultSQL, now[j].generated
		}
		if a.identifies {
			identity = append(identity, a.name)
		}
	}
	if identityIsPrimaryKey && len(identity) > 0 && !slices.Equal(slices.Sorted(slices.Values(identity)), slices.Sorted(slices.Values(r.key))) {
		r.key = identity
	}
}

func (r relation) names() []string {
	names := make([]string, len(r.attributes))
	for i, a := range r.attributes {
		names[i] = a.name
	}
	return names
}
