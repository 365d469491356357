package capture

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/connectd-io/connectd/connect"
)

// survey returns the tables that are sent, those published with no replica
// identity, and those that pass the filters and are not sent.
func (s *settings) survey(p publication) (captured, unidentified, missed []listed) {
	published, sent := map[uint32]bool{}, map[uint32]bool{}
	for _, t := range p.tables {
		published[t.oid] = t.published
	}
	captured = s.captured(p)
	for _, t := range captured {
		sent[t.oid], sent[t.root] = true, true
	}
	for _, t := range p.tables {
		viaRoot := published[t.root] && t.root != t.oid
		if (t.published || viaRoot) && !t.partitioned && !t.identified {
			unidentified = append(unidentified, t)
		}
		if s.filter.captures(t.tableName) && !sent[t.oid] && (!sent[t.root] || !viaRoot && !t.partitioned) {
			missed = append(missed, t)
		}
	}
	return captured, unidentified, missed
}

// describeMissed is empty for no table.
func (s *settings) describeMissed(missed []listed) string {
	if len(missed) == 0 {
		return ""
	}
	return fmt.Sprintf("nothing is captured of %s, which the publication %q does not send under that name. "+
		"A partitioned table goes by its partitions' names unless publish.via.partition.root is true, and an unlogged one is never sent", nameSome(missed), s.Publication)
}

// choosesTables reports whether the filters, and not the publication, say which tables are meant.
func (s *settings) choosesTables() bool {
	return s.PublicationMode == "filtered" || len(s.Include)+len(s.IncludeSchemas) > 0
}

// reviewPublication looks after the tables that were created or altered since the
// start. It shows those that are not sent, which would otherwise look idle.
func (s *source) reviewPublication(ctx context.Context, conn *pgx.Conn) error {
	if !s.choosesTables() && majorVersion(conn) < generatedSince {
		return nil
	}
	p, err := s.unblock(ctx, conn)
	if err != nil {
		return err
	}
	s.task.Monitor.Note("writes", s.describeBlocked(p))
	if s.choosesTables() {
		_, _, missed := s.survey(p)
		s.task.Monitor.Note("publication", s.describeMissed(missed))
	}
	return nil
}

// warnOfNewcomers names the tables that join a capture whose snapshot is over.
func (s *source) warnOfNewcomers(before, after publication) {
	known := map[uint32]bool{}
	for _, t := range s.captured(before) {
		known[t.oid] = true
	}
	if joined := slices.DeleteFunc(s.captured(after), func(t listed) bool { return known[t.oid] }); len(joined) > 0 {
		s.warn(fmt.Sprintf("Only later changes are captured of %s, new in the publication %q. "+
			"To read the rows, start once with snapshot.mode=always and snapshot.include.collection.list", nameSome(joined), s.Publication))
	}
}

func (s *settings) publicationWarnings(p publication) (problems []connect.Problem) {
	if !p.exists {
		return nil
	}
	captured, unidentified, missed := s.survey(p)
	add := func(when bool, key, format string, args ...any) {
		if when {
			problems = append(problems, warning(key, format, args...))
		}
	}
	blocked := s.describeBlocked(p)
	add(blocked != "", "publication.name", "%s", blocked)
	add(len(unidentified) > 0 && !p.onlyInserts(), "publication.name",
		"PostgreSQL refuses the application's UPDATE and DELETE on a published table with no replica identity: %s. Add a primary key, set REPLICA IDENTITY FULL, or publish fewer tables",
		nameSome(unidentified))
	add(len(missed) > 0, "table.include.list", "%s", s.describeMissed(missed))
	add(len(captured) == 0 && len(missed) == 0, "table.include.list", "no table is captured yet; patterns must match the whole of schema.table")
	byTopic := map[string]listed{}
	for _, t := range captured {
		topic := s.topicOf(t.tableName)
		other, taken := byTopic[topic]
		add(taken, "table.include.list", "%s and %s share the topic %s, where only source.schema and source.table tell their rows apart; "+
			"capture them with two connectors, or rename one", other, t, topic)
		byTopic[topic] = t
	}
	add(len(p.omitted) > 0, "publication.name", "the publication %q does not publish %s", s.Publication, strings.Join(p.omitted, " or "))
	add(s.ViaRoot && !p.viaRoot, "publish.via.partition.root", "has no effect on a publication that exists; run ALTER PUBLICATION ... SET (publish_via_partition_root = true)")
	return problems
}

func nameSome(tables []listed) string {
	const most = 10
	var names []string
	for _, t := range tables[:min(most, len(tables))] {
		names = append(names, t.String())
	}
	if len(tables) > most {
		names = append(names, fmt.Sprintf("and %d more", len(tables)-most))
	}
	return strings.Join(names, ", ")
}
