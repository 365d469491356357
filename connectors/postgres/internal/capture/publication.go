package capture

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/connectd-io/connectd/connectors/postgres/internal/pgsql"
)

type tableName struct{ schema, name string }

func (t tableName) String() string { return t.schema + "." + t.name }
func (t tableName) quoted() string { return pgsql.QuoteName(t.schema, t.name) }

// A listed table is one of the database's, and what the publication makes of it.
type listed struct {
	tableName
	oid         uint32
	root        uint32 // of a partition; else its own oid
	partitioned bool
	logged      bool
	identified  bool // it has a replica identity
	readable    bool // in full, by this role
	owned       bool

	// The generated columns of its replica identity.
	storedIdentity  []string
	virtualIdentity bool

	member    bool     // the publication names it
	published bool     // changes come under its name
	columns   []string // nil for all
	rowFilter string

	withGenerated bool // all columns include the stored generated ones
}

// from is the table's own rows, without those of tables that inherit from it.
func (t listed) from() string {
	if t.partitioned {
		return t.quoted()
	}
	return "ONLY " + t.quoted()
}

type publication struct {
	exists, allTables, viaRoot bool
	omitted                    []string // the operations that it does not publish
	tables                     []listed // in order of name
	alterable                  bool     // by this role, on this server

	canSendGenerated, sendsGenerated bool
}

func (p publication) onlyInserts() bool {
	return slices.Contains(p.omitted, "update") && slices.Contains(p.omitted, "delete")
}

const publicationQuery = `
SELECT p.oid IS NOT NULL, puballtables IS TRUE, to_jsonb(p) @> '{"pubviaroot": true}' IS TRUE,
       array_remove(ARRAY[CASE WHEN NOT pubinsert THEN 'insert' END, CASE WHEN NOT pubupdate THEN 'update' END,
                          CASE WHEN NOT pubdelete THEN 'delete' END], NULL),
       pg_has_role(pubowner, 'USAGE') IS TRUE AND NOT pg_is_in_recovery(), to_jsonb(p) @> '{"pubgencols": "s"}' IS TRUE
FROM (SELECT) one LEFT JOIN pg_publication p ON pubname = $1`

const tablesQuery = `
WITH published AS MATERIALIZED (SELECT schemaname, tablename, to_jsonb(p) AS more FROM pg_publication_tables p WHERE pubname = $1)
SELECT n.nspname, c.relname, c.oid, coalesce(pg_partition_root(c.oid)::oid, c.oid), c.relkind = 'p', c.relpersistence = 'p',
       c.relreplident = 'f' OR EXISTS (SELECT FROM pg_index i WHERE i.indrelid = c.oid AND i.indimmediate
         AND (c.relreplident = 'd' AND i.indisprimary OR c.relreplident = 'i' AND i.indisreplident)),
       (has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT') AND NOT row_security_active(c.oid)) IS TRUE,
       pg_has_role(c.relowner, 'USAGE'),
       EXISTS (SELECT FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid WHERE p.pubname = $1 AND r.prrelid = c.oid),
       p.tablename IS NOT NULL, p.more -> 'attnames', coalesce(p.more ->> 'rowfilter', ''), g.stored, g.virtual IS TRUE
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
CROSS JOIN LATERAL (
  SELECT array_agg(a.attname::text) FILTER (WHERE a.attgenerated = 's') AS stored, bool_or(a.attgenerated = 'v') AS virtual
  FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attgenerated <> '' AND NOT a.attisdropped AND (c.relreplident = 'f' OR EXISTS (
    SELECT FROM pg_index i WHERE i.indrelid = c.oid AND a.attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1])
      AND (c.relreplident = 'd' AND i.indisprimary OR c.relreplident = 'i' AND i.indisreplident)))) g
LEFT JOIN published p ON (p.schemaname, p.tablename) = (n.nspname, c.relname)
WHERE c.relkind IN ('r', 'p') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
ORDER BY n.nspname, c.relname`

func readPublication(ctx context.Context, conn *pgx.Conn, name string) (p publication, err error) {
	p.canSendGenerated = majorVersion(conn) >= generatedSince
	err = conn.QueryRow(ctx, publicationQuery, name).Scan(&p.exists, &p.allTables, &p.viaRoot, &p.omitted, &p.alterable, &p.sendsGenerated)
	if err == nil {
		rows, _ := conn.Query(ctx, tablesQuery, name)
		p.tables, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (t listed, err error) {
			err = row.Scan(&t.schema, &t.name, &t.oid, &t.root, &t.partitioned, &t.logged, &t.identified, &t.readable, &t.owned,
				&t.member, &t.published, &t.columns, &t.rowFilter, &t.storedIdentity, &t.virtualIdentity)
			return t, err
		})
	}
	return p, classify("list the tables", err)
}

// whole reports whether t is what its rows are sent as, given a choice between partitions and their root.
func (t listed) whole(viaRoot bool) bool {
	if viaRoot {
		return t.root == t.oid
	}
	return !t.partitioned
}

// captured returns the tables whose rows are sent.
func (s *settings) captured(p publication) (tables []listed) {
	for _, t := range p.tables {
		t.withGenerated = p.sendsGenerated && s.streams()
		if !s.streams() {
			t.published, t.columns, t.rowFilter = t.whole(s.ViaRoot), nil, ""
		}
		if t.published && s.filter.captures(t.tableName) {
			tables = append(tables, t)
		}
	}
	return tables
}

// wanted reports whether a filtered publication should name t.
func (s *settings) wanted(t listed) bool { return t.logged && s.filter.captures(t.tableName) }

// publicationChanges returns the statements that make p what the config asks for.
func (s *settings) publicationChanges(p publication) ([]string, error) {
	name := pgsql.QuoteName(s.Publication)
	var add, drop []string
	for _, t := range p.tables {
		if wanted := s.wanted(t); wanted && !t.member {
			add = append(add, "ONLY "+t.quoted())
		} else if t.member && !wanted {
			drop = append(drop, "ONLY "+t.quoted())
		}
	}
	create, with := "CREATE PUBLICATION "+name, fmt.Sprintf(" WITH (publish_via_partition_root = %t", s.ViaRoot)
	if p.canSendGenerated {
		with += ", " + sendGenerated
	}
	with += ")"
	switch mode := s.PublicationMode; {
	case p.exists && mode != "filtered":
		return nil, nil
	case mode == "disabled":
		return nil, fmt.Errorf("the publication %q does not exist; create it, or change publication.autocreate.mode", s.Publication)
	case mode == "all_tables":
		return []string{create + " FOR ALL TABLES" + with}, nil
	case mode == "no_tables":
		return []string{create + with}, nil
	case p.allTables:
		return nil, fmt.Errorf("the publication %q is FOR ALL TABLES and cannot be filtered; set publication.autocreate.mode=all_tables", s.Publication)
	case !slices.ContainsFunc(p.tables, s.wanted):
		return nil, fmt.Errorf("no table matches the filters, so the publication %q would be empty; patterns must match the whole of schema.table", s.Publication)
	case !p.exists:
		return []string{create + " FOR TABLE " + strings.Join(add, ", ") + with}, nil
	}
	// SET TABLE would drop the row filters and column lists of the tables that stay.
	var statements []string
	if len(add) > 0 {
		statements = append(statements, "ALTER PUBLICATION "+name+" ADD TABLE "+strings.Join(add, ", "))
	}
	if len(drop) > 0 {
		statements = append(statements, "ALTER PUBLICATION "+name+" DROP TABLE "+strings.Join(drop, ", "))
	}
	return statements, nil
}

// unblockWrites is unblock in a transaction of its own, which stands even if the task then stops.
func (s *source) unblockWrites(ctx context.Context) (p publication, _ error) {
	err := s.catalog.use(ctx, func(ctx context.Context, conn *pgx.Conn) (err error) {
		p, err = s.unblock(ctx, conn)
		return err
	})
	return p, err
}

// publish makes p what the config asks for.
func (s *source) publish(ctx context.Context, p publication) error {
	statements, err := s.publicationChanges(p)
	if err != nil {
		return err
	}
	if len(statements) > 0 {
		before := p
		err := s.catalog.use(ctx, func(ctx context.Context, conn *pgx.Conn) (err error) {
			if _, err := conn.Exec(ctx, strings.Join(statements, ";")); err != nil {
				doing := fmt.Sprintf("make the publication %q as publication.autocreate.mode=%s asks", s.Publication, s.PublicationMode)
				return racing(classify(doing, err), codeDuplicateObject, pgsql.CodeUnique, pgsql.CodeNoTable)
			}
			if p, err = s.unblock(ctx, conn); err != nil {
				return err
			}
			return s.refuseToBlock(before, p)
		})
		if err != nil {
			return err
		}
		if at := s.out.position(); at.commit > 0 && !at.snapshot {
			s.warnOfNewcomers(before, p)
		}
	}
	for _, problem := range s.publicationWarnings(p) {
		s.task.Log.Warn(problem.String())
	}
	s.task.Monitor.Note("writes", s.describeBlocked(p))
	return nil
}
