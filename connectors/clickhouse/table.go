package clickhouse

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connectors/internal/tabular"
)

type table struct {
	name    tableName
	columns []column       // those that the sink writes
	places  map[string]int // in columns, by name, and by lower-case name where that is free

	formulas []formula
	passed   map[trial]bool

	// refusesWhole says that nothing of a refused insert is stored, so its
	// good rows may be sent again.
	refusesWhole bool

	replaces bool // a later row may take an earlier one's place
}

// The places of columns that are not written.
const (
	computed    = -1
	unsupported = -2
)

type column struct {
	name       string
	encode     encoder
	hasDefault bool
	isKey      bool
}

var (
	localEngine     = regexp.MustCompile(`(MergeTree|Log|^Memory|^Null)$`)
	appendingEngine = regexp.MustCompile(`^((Replicated|Shared)?(Summing)?MergeTree|\w*Log|Memory|Null)$`)
)

func (s *sink) tableFor(ctx context.Context, topic string, fields []connect.Field) (*table, error) {
	name, err := s.config.tableName(topic)
	if err != nil {
		return nil, err
	}
	t, err := s.describeTable(ctx, name)
	if !s.config.Create || !isMissingTable(err) {
		return t, err
	}
	statement, err := s.createStatement(name, fields)
	if err != nil {
		return nil, err
	}
	if _, err := s.client.post(ctx, "create table "+name.String(), nil, []byte(statement)); err != nil {
		return nil, notTheRecords(err)
	}
	return s.describeTable(ctx, name)
}

// notTheRecords keeps the failure of a statement with no rows from blaming one.
func notTheRecords(err error) error {
	c := connect.Classify(err)
	if c.Kind == connect.KindBadRecord {
		c.Kind = connect.KindFatal
	}
	return c
}

func (s *sink) describeTable(ctx context.Context, name tableName) (*table, error) {
	doing := "describe table " + name.String()
	columns, err := selectRows[struct {
		Name, Type string
		Default    string `json:"default_type"`
		Expression string `json:"default_expression"`
	}](ctx, s.client, doing, "DESCRIBE TABLE "+name.quoted())
	if err != nil {
		return nil, notTheRecords(err)
	}
	found, err := selectRows[struct {
		Engine string
		Views  []string `json:"dependencies_table"`
	}](ctx, s.client, doing, "SELECT engine, dependencies_table "+name.listing())
	if err != nil {
		return nil, notTheRecords(err)
	}
	if len(found) == 0 {
		return nil, connect.Transient(fmt.Errorf("%s: it is being dropped or renamed", doing))
	}
	engine := found[0].Engine
	switch {
	case engine == "Buffer":
		return nil, fmt.Errorf("table %s is a Buffer, which acknowledges rows that a crash would lose: write to the table behind it", name)
	case s.config.Mode == "upsert" && !strings.Contains(engine, "Replacing") && engine != "Distributed":
		return nil, fmt.Errorf("insert.mode=upsert needs a ReplacingMergeTree, and table %s is a %s", name, engine)
	}

	t := &table{name: name, places: map[string]int{}, passed: map[trial]bool{}, refusesWhole: localEngine.MatchString(engine) && len(found[0].Views) == 0}
	t.replaces = !appendingEngine.MatchString(engine)
	for _, c := range columns {
		place, encode := len(t.columns), encoderOf(c.Type)
		switch {
		case c.Default == "MATERIALIZED", c.Default == "ALIAS":
			place = computed
		case encode == nil:
			place = unsupported
		default:
			t.columns = append(t.columns, column{c.Name, encode, c.Default != "", tabular.IsKey(s.config.KeyFields, c.Name)})
		}
		if c.Default == "DEFAULT" || c.Default == "MATERIALIZED" {
			t.formulas = append(t.formulas, formula{c.Name, "CAST(" + c.Expression + ", " + quoteText(c.Type) + ")", place})
		}
		if _, taken := t.places[strings.ToLower(c.Name)]; !taken {
			t.places[strings.ToLower(c.Name)] = place
		}
		t.places[c.Name] = place
	}
	if i := slices.IndexFunc(s.config.KeyFields, func(key string) bool { _, ok := t.place(key); return !ok }); i >= 0 {
		return nil, fmt.Errorf("pk.fields names %q, and table %s has no such column", s.config.KeyFields[i], name)
	}
	return t, nil
}

func (t *table) place(field string) (int, bool) {
	place, ok := t.places[field]
	if !ok {
		place, ok = t.places[strings.ToLower(field)]
	}
	return place, ok
}
