package pgsql

import (
	"strings"

	"github.com/jackc/pgx/v5"
)

// MaxNameBytes is where the server cuts an identifier short.
const MaxNameBytes = 63

// QuoteName makes one qualified identifier of its parts.
func QuoteName(parts ...string) string { return pgx.Identifier(parts).Sanitize() }

var literalEscaper = strings.NewReplacer(`\`, `\\`, `'`, `''`)

// QuoteLiteral is right whatever standard_conforming_strings says.
func QuoteLiteral(text string) string { return "E'" + literalEscaper.Replace(text) + "'" }
