package postgres

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/connectd-io/connectd/connect"
)

// The SQLSTATEs that the code raises or tells apart.
const (
	codeTooLong         = "22001"
	codeOutOfRange      = "22003"
	codeBadTime         = "22007"
	codeTimeOverflow    = "22008"
	codeBadCharacter    = "22021"
	codeBadText         = "22P02"
	codeUntranslatable  = "22P05"
	codeNotNull         = "23502"
	codeUnique          = "23505"
	codeBadName         = "42602"
	codeDuplicateColumn = "42701"
	codeNoColumn        = "42703"
	codeWrongType       = "42804"
	codeNoTable         = "42P01"
	codeNoUniqueIndex   = "42P10"
)

// A condition is what a SQLSTATE means. Its text stands in for the server's,
// which may quote a value.
type condition struct {
	kind connect.ErrorKind
	typ  connect.ErrorType
	text string
}

// conditions is keyed by SQLSTATE, or by its first two characters, the class.
var conditions = map[string]condition{
	"08":    {connect.KindTransient, connect.ErrorConnection, "the connection failed"},
	"25006": {connect.KindTransient, connect.ErrorTransient, "the database is read-only"},
	"25P03": {connect.KindTransient, connect.ErrorTimeout, "the transaction was idle for too long"},
	"25P04": {connect.KindTransient, connect.ErrorTimeout, "the transaction timed out"},
	"40":    {connect.KindTransient, connect.ErrorTransient, "the server rolled the transaction back"},
	"40P01": {connect.KindTransient, connect.ErrorTransient, "deadlock"},
	"53":    {connect.KindTransient, connect.ErrorTransient, "the server is out of resources"},
	"53100": {connect.KindTransient, connect.ErrorTransient, "the server's disk is full"},
	"53300": {connect.KindTransient, connect.ErrorConnection, "the server has too many connections"},
	"55006": {connect.KindTransient, connect.ErrorTransient, "an object is in use"},
	"55P03": {connect.KindTransient, connect.ErrorTimeout, "a lock was not granted in time"},
	"57":    {connect.KindTransient, connect.ErrorConnection, "the server ended the session or is not ready"},
	"57014": {connect.KindTransient, connect.ErrorTimeout, "the statement timed out or was canceled"},
	"58":    {connect.KindTransient, connect.ErrorTransient, "the server met a system error"},

	"22":        {connect.KindBadRecord, connect.ErrorInvalid, "a value is not valid"},
	codeTooLong: {connect.KindBadRecord, connect.ErrorInvalid, "a value is too long"},
	"23":        {connect.KindBadRecord, connect.ErrorConstraint, "the row violates a constraint"},
	codeNotNull: {connect.KindBadRecord, connect.ErrorConstraint, "a required value is null or absent"},
	"23503":     {connect.KindBadRecord, connect.ErrorConstraint, "the row violates a foreign key"},
	codeUnique:  {connect.KindBadRecord, connect.ErrorConstraint, "another row has the same unique value"},
	"23514":     {connect.KindBadRecord, connect.ErrorConstraint, "the row fails a check or fits no partition"},
	"44":        {connect.KindBadRecord, connect.ErrorConstraint, "the row fails the view's check option"},
	"54":        {connect.KindBadRecord, connect.ErrorInvalid, "a limit of the server was exceeded"},
	"P0001":     {connect.KindBadRecord, connect.ErrorConstraint, "a trigger or function raised an exception"},

	"2200H":      {connect.KindFatal, connect.ErrorUnknown, "a sequence has run out: widen or restart it"},
	"28":         {connect.KindFatal, connect.ErrorAuth, "the login was refused: check connection.user and connection.password"},
	"3F000":      {connect.KindFatal, connect.ErrorUnknown, "the schema does not exist: create it"},
	"42501":      {connect.KindFatal, connect.ErrorAuth, "permission denied: grant the role what it lacks"},
	"428C9":      {connect.KindFatal, connect.ErrorUnknown, "a GENERATED ALWAYS column cannot be updated: make it the key, or leave it out with fields.whitelist"},
	codeNoTable:  {connect.KindFatal, connect.ErrorUnknown, "a table does not exist"},
	codeNoColumn: {connect.KindFatal, connect.ErrorUnknown, "a column does not exist"},
}

func conditionOf(code string) condition {
	return cmp.Or(conditions[code], conditions[code[:min(2, len(code))]],
		condition{connect.KindFatal, connect.ErrorUnknown, "the server refused a statement: its log has the details"})
}

// serverText is all that the server said, for the dead letter.
type serverText struct{ *pgconn.PgError }

func (e serverText) Error() string { return strings.TrimSpace(e.PgError.Error() + " " + e.Detail) }
func (e serverText) Unwrap() error { return e.PgError }

// describeServerError words pg, which came of doing something, without a value.
func describeServerError(doing string, pg *pgconn.PgError, meaning condition) *connect.Error {
	message := doing + ": "
	if pg.ColumnName != "" {
		message += fmt.Sprintf("column %q: ", pg.ColumnName)
	}
	if pg.ConstraintName != "" {
		message += fmt.Sprintf("constraint %q: ", pg.ConstraintName)
	}
	return &connect.Error{
		Kind: meaning.kind, Type: meaning.typ, Code: pg.Code, Field: cmp.Or(pg.ColumnName, pg.ConstraintName),
		Message: fmt.Sprintf("%s%s (SQLSTATE %s)", message, meaning.text, pg.Code),
		Err:     serverText{pg},
	}
}

// classify describes the failure of a whole statement, which is never one
// record's fault. It returns nil for nil.
func classify(doing string, err error) error {
	if err == nil {
		return nil
	}
	if pg, ok := errors.AsType[*pgconn.PgError](err); ok {
		meaning := conditionOf(pg.Code)
		if meaning.kind == connect.KindBadRecord {
			meaning.kind = connect.KindFatal
		}
		return describeServerError(doing, pg, meaning)
	}
	return lostConnection(fmt.Errorf("%s: %w", doing, err))
}

// classifyConnect keeps the server's text, which holds no payload before a login.
func classifyConnect(err error) error {
	if pg, ok := errors.AsType[*pgconn.PgError](err); ok {
		classified := connect.Classify(classify("connect", pg))
		classified.Message, classified.Err = "", err
		return classified
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &connect.Error{Type: connect.ErrorAuth, Err: fmt.Errorf("%w; check sslrootcert and the host name", err)}
	}
	return lostConnection(err)
}

func lostConnection(err error) error {
	typ := connect.Classify(err).Type
	if typ == connect.ErrorUnknown {
		typ = connect.ErrorConnection
	}
	return &connect.Error{Kind: connect.KindTransient, Type: typ, Err: err}
}

// A misfit is why a record cannot become a row. Its text holds no value.
type misfit struct{ code, text string }

// in makes the rejection for a column of a table. column may be empty.
func (m *misfit) in(table, column string) *connect.Error {
	pg := &pgconn.PgError{Code: m.code, ColumnName: column[:min(len(column), maxNameBytes)]}
	rejection := describeServerError("write to "+table, pg, condition{connect.KindBadRecord, connect.ErrorInvalid, m.text})
	rejection.Err = nil
	return rejection
}

func fatalf(code, format string, args ...any) error {
	return &connect.Error{Code: code, Type: connect.ErrorUnknown, Message: fmt.Sprintf(format, args...) + " (SQLSTATE " + code + ")"}
}
