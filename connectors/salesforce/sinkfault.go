package salesforce

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/connectors/salesforce/internal/sfapi"
)

// rowRejection blames a record before it is sent, in the form of Salesforce's own refusals.
func rowRejection(code, field, format string, args ...any) error {
	return &connect.Error{Kind: connect.KindBadRecord, Code: code, Field: field, Message: code + ": " + fmt.Sprintf(format, args...)}
}

// A faultRule is what one of Salesforce's status codes means. Salesforce's own
// text can quote the record, so logs and status get the rule's reason instead.
type faultRule struct {
	kind    connect.ErrorKind
	errType connect.ErrorType
	reason  string // %s is the fields at fault
}

var faultRules = map[string]faultRule{
	"REQUIRED_FIELD_MISSING":                        {connect.KindBadRecord, connect.ErrorConstraint, "%s is required"},
	"MISSING_ARGUMENT":                              {connect.KindBadRecord, connect.ErrorInvalid, "%s is required"},
	"STRING_TOO_LONG":                               {connect.KindBadRecord, connect.ErrorInvalid, "%s is too long"},
	"NUMBER_OUTSIDE_VALID_RANGE":                    {connect.KindBadRecord, connect.ErrorInvalid, "%s is out of range"},
	"INVALID_EMAIL_ADDRESS":                         {connect.KindBadRecord, connect.ErrorInvalid, "%s is not an email address"},
	"MALFORMED_ID":                                  {connect.KindBadRecord, connect.ErrorInvalid, "%s is not an id of the right object"},
	"JSON_PARSER_ERROR":                             {connect.KindBadRecord, connect.ErrorInvalid, "%s has a value of the wrong type"},
	"INVALID_FIELD_FOR_INSERT_UPDATE":               {connect.KindBadRecord, connect.ErrorInvalid, "%s cannot be written to this row"},
	"INVALID_OR_NULL_FOR_RESTRICTED_PICKLIST":       {connect.KindBadRecord, connect.ErrorConstraint, "%s is not one of the picklist's values"},
	"DUPLICATE_VALUE":                               {connect.KindBadRecord, connect.ErrorConstraint, "%s must be unique, and another row has that value"},
	"DUPLICATE_EXTERNAL_ID":                         {connect.KindBadRecord, connect.ErrorConstraint, "the external id matches several rows"},
	"DUPLICATES_DETECTED":                           {connect.KindBadRecord, connect.ErrorConstraint, "a duplicate rule refused the row"},
	"FIELD_CUSTOM_VALIDATION_EXCEPTION":             {connect.KindBadRecord, connect.ErrorConstraint, "a validation rule refused %s"},
	"CANNOT_INSERT_UPDATE_ACTIVATE_ENTITY":          {connect.KindBadRecord, connect.ErrorConstraint, "a trigger or flow failed on the row"},
	"INVALID_CROSS_REFERENCE_KEY":                   {connect.KindBadRecord, connect.ErrorConstraint, "%s names a row that does not exist"},
	"INSUFFICIENT_ACCESS_ON_CROSS_REFERENCE_ENTITY": {connect.KindBadRecord, connect.ErrorAuth, "%s names a row that the user may not use"},
	"INSUFFICIENT_ACCESS_OR_READONLY":               {connect.KindBadRecord, connect.ErrorAuth, "the user may not change this row"},
	"ENTITY_IS_DELETED":                             {connect.KindBadRecord, connect.ErrorConstraint, "the row, or one that it refers to, is deleted"},

	"UNABLE_TO_LOCK_ROW":                    {connect.KindTransient, "", "another writer holds the row or its parent"},
	"STORAGE_LIMIT_EXCEEDED":                {connect.KindTransient, "", "the org's storage is full"},
	"REQUEST_LIMIT_EXCEEDED":                {connect.KindTransient, "", "the org's API allocation is spent"},
	"LIMIT_EXCEEDED":                        {connect.KindTransient, "", "an allocation of the org is spent"},
	"REQUEST_RUNNING_TOO_LONG":              {connect.KindTransient, connect.ErrorTimeout, "Salesforce ran out of time"},
	"SERVER_UNAVAILABLE":                    {connect.KindTransient, "", "Salesforce is unavailable"},
	"UNKNOWN_EXCEPTION":                     {connect.KindTransient, "", "Salesforce had an internal error"},
	"TOO_MANY_APEX_REQUESTS":                {connect.KindTransient, "", "the org is running too much Apex"},
	"ALL_OR_NONE_OPERATION_ROLLED_BACK":     {connect.KindTransient, "", "the row was rolled back with another"},
	"PLATFORM_EVENT_PUBLISHING_UNAVAILABLE": {connect.KindTransient, "", "the event bus is unavailable"},
	"PLATFORM_EVENT_PUBLISH_FAILED":         {connect.KindTransient, "", "the event bus had an internal error"},

	"INVALID_TYPE":               {connect.KindFatal, "", "the object is gone, or hidden from the user"},
	"INVALID_TYPE_FOR_OPERATION": {connect.KindFatal, "", "the object does not take this operation"},
}

// faultError classifies the faults of one row by the first.
func faultError(faults []sfapi.Fault) *connect.Error {
	fault := faults[0]
	var texts []string
	for _, f := range faults {
		texts = append(texts, f.Code+": "+f.Text)
	}
	// A trigger that met a lock passes the code on inside its message. Other messages may just quote the record.
	if (fault.Code == "CANNOT_INSERT_UPDATE_ACTIVATE_ENTITY" || fault.Code == "CANNOT_EXECUTE_FLOW_TRIGGER") && strings.Contains(fault.Text, "UNABLE_TO_LOCK_ROW") {
		fault.Code = "UNABLE_TO_LOCK_ROW"
	}
	if !sfapi.IsName(fault.Code) {
		fault.Code = "ROW_REFUSED"
	}
	rule, known := faultRules[fault.Code]
	if !known {
		rule = faultRule{kind: connect.KindBadRecord, reason: "Salesforce refused %s"}
	}
	fields := strings.Join(slices.DeleteFunc(slices.Clone(fault.Fields), func(name string) bool { return !sfapi.IsName(name) }), ", ")
	unnamed := "the row"
	if strings.HasPrefix(rule.reason, "%s") {
		unnamed = "a field"
	}
	return &connect.Error{
		Kind: rule.kind, Type: rule.errType, Code: fault.Code, Field: fields,
		Message: fault.Code + ": " + strings.Replace(rule.reason, "%s", cmp.Or(fields, unnamed), 1),
		Err:     errors.New(strings.Join(texts, "; ")),
	}
}

// A settlement records the outcomes of one call's rows, and what keeps any of them pending.
type settlement struct {
	batch   *connect.Batch
	pending int
	worst   *connect.Error
}

func (s *settlement) settle(index int, op sfapi.Operation, faults []sfapi.Fault) {
	// A delete that is repeated after a crash finds its work done.
	if len(faults) == 0 || op == sfapi.Delete && faults[0].Code == "ENTITY_IS_DELETED" {
		s.batch.MarkWritten(index)
	} else if err := faultError(faults); err.Kind == connect.KindBadRecord {
		s.batch.Reject(index, err)
	} else {
		s.leavePending(err)
	}
}

func (s *settlement) leavePending(cause *connect.Error) {
	if s.pending++; s.worst == nil || cause.Kind == connect.KindFatal {
		s.worst = cause
	}
}

func (s *settlement) err(what string) error {
	if s.worst == nil {
		return nil
	}
	return fmt.Errorf("%s: %w (rows not written: %d)", what, s.worst, s.pending)
}
