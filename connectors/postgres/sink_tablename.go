package postgres

import (
	"slices"
	"strings"

	"github.com/connectd-io/connectd/connectors/internal/tabular"
	"github.com/connectd-io/connectd/connectors/postgres/internal/pgsql"
)

// splitTableFormat returns [table] or [schema, table]. A leading database is dropped.
func splitTableFormat(format, topic string) ([]string, error) {
	parts, err := tabular.SplitName(format, topic, 3, "a table or schema.table")
	return parts[max(0, len(parts)-2):], err
}

// tableNames lists the quoted names that a topic's table may have, best first.
// The first is the one to create.
func (c *sinkConfig) tableNames(topic, database string) ([]string, error) {
	parts, err := splitTableFormat(c.TableFormat, topic)
	if err != nil {
		return nil, err
	}
	for i := range parts {
		parts[i] = c.fold(parts[i])
		if len(parts[i]) > pgsql.MaxNameBytes {
			return nil, pgsql.Fatalf("42622", "the table name %q is over PostgreSQL's %d bytes: shorten it with table.name.format or a RegexRouter", parts[i], pgsql.MaxNameBytes)
		}
	}
	names := []string{pgsql.QuoteName(parts...)}
	if len(parts) == 1 {
		// The JDBC connector reads a topic's dots as [database.]schema.table.
		dotted := strings.Split(parts[0], ".")
		if len(dotted) == 3 && dotted[0] == database {
			dotted = dotted[1:]
		}
		if len(dotted) == 2 && !slices.Contains(dotted, "") {
			names = append(names, pgsql.QuoteName(dotted...))
		}
	}
	for _, name := range names {
		if lower := strings.ToLower(name); lower != name {
			names = append(names, lower)
		}
	}
	return names, nil
}

func (c *sinkConfig) fold(name string) string {
	if c.Quote == "never" {
		return strings.ToLower(name)
	}
	return name
}
