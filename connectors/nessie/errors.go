//go:build nessie

package nessie

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connectors/internal/tabular"
)

// statusSessionExpired is the Iceberg REST protocol's own.
const statusSessionExpired = 419

// A refusal is an HTTP answer other than success.
type refusal struct {
	server string
	status int
	code   string // the server's name for the error, if it gave one
	detail string // fit for logs
}

func (r *refusal) Error() string {
	text := fmt.Sprintf("%s answered %d %s", r.server, r.status, cmp.Or(r.code, http.StatusText(r.status)))
	if r.detail != "" {
		text += ": " + r.detail
	}
	return text
}

// classify never blames a record: neither the catalog nor S3 looks at rows.
func (r *refusal) classify(header http.Header) *connect.Error {
	e := &connect.Error{Kind: connect.KindTransient, Type: connect.ErrorTransient, Code: cmp.Or(r.code, strconv.Itoa(r.status)), Err: r}
	switch {
	case deniesAccess(r.status), r.code == "ExpiredToken", r.code == "invalid_client":
		e.Kind, e.Type = connect.KindFatal, connect.ErrorAuth
	case r.status == http.StatusRequestTimeout, r.status == http.StatusGatewayTimeout, r.code == "RequestTimeout":
		e.Type = connect.ErrorTimeout
	case r.status == http.StatusConflict, r.status == http.StatusTooManyRequests:
	case r.status < http.StatusInternalServerError, r.status == http.StatusNotImplemented:
		e.Kind, e.Type = connect.KindFatal, connect.ErrorUnknown
	}
	if seconds, err := strconv.ParseUint(header.Get("Retry-After"), 10, 16); err == nil {
		e.RetryAfter = time.Duration(seconds) * time.Second
	}
	return e
}

func deniesAccess(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden || status == statusSessionExpired
}

func hasStatus(err error, status int) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.status == status
}

// unanswered classifies a request that got no whole answer. It leaves out the
// URL, since a file's path holds its partition values.
func unanswered(server string, err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	e := &connect.Error{Kind: connect.KindTransient, Err: fmt.Errorf("reach %s: %w", server, err)}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case untrusted, notTLS, errors.Is(err, http.ErrSchemeMismatch):
		e.Kind, e.Type = connect.KindFatal, connect.ErrorConnection
	case !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded):
		e.Type = connect.ErrorConnection
	}
	return e
}

// The codes of rejections.
const (
	codeWrongType  = "TYPE_MISMATCH"
	codeOutOfRange = "VALUE_OUT_OF_RANGE"
	codeNull       = "REQUIRED_FIELD_MISSING"
	codeNoColumn   = "UNKNOWN_FIELD"
	codeTwice      = "DUPLICATE_FIELD"
	codeBadSchema  = "INVALID_SCHEMA"
)

// A misfit is why a value does not go into its column. It quotes no value.
type misfit struct {
	code, reason string
	path         string // of the column
	fatal        bool   // the table or the config is at fault, not the record
}

// coded gives a misfit of any table's this sink's code for it.
func coded(why *tabular.Misfit) *misfit {
	switch {
	case why == nil:
		return nil
	case why.WrongType:
		return &misfit{code: codeWrongType, reason: why.Text}
	}
	return &misfit{code: codeOutOfRange, reason: why.Text}
}

func wrongType(v connect.Value, wanted string) *misfit { return coded(tabular.IsNot(v, wanted)) }

func (m *misfit) under(name string) *misfit {
	name = fmt.Sprintf("%.128s", name)
	if m.path != "" {
		name += "." + m.path
	}
	m.path = name
	return m
}

func (m *misfit) in(table string) error {
	e := &connect.Error{Kind: connect.KindBadRecord, Type: connect.ErrorInvalid, Code: m.code, Field: m.path}
	e.Message = fmt.Sprintf("append to %s: %s", table, m.reason)
	if m.path != "" {
		e.Message = fmt.Sprintf("append to %s: column %q: %s", table, m.path, m.reason)
	}
	if m.code == codeNull {
		e.Type = connect.ErrorConstraint
	}
	if m.fatal {
		e.Kind = connect.KindFatal
	}
	return e
}
