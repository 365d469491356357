package salesforce

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/connectd-io/connectd/internal/sfsim"
)

func TestTriggerThatThrowsTakesNoGoodRecordWithIt(t *testing.T) {
	inEachWriteMode(t, func(t *testing.T, mode string) {
		const threw = "CANNOT_INSERT_UPDATE_ACTIVATE_ENTITY"
		o := newSimulatedOrg(t, sfsim.Options{})
		o.sim.Reject("Account", sfsim.Rule{Field: "Name", Value: o.prefix + "7", Code: threw, Message: "System.NullPointerException"})
		values := append(numbered(250, `{"Name":"~%d"}`), `{"Phone":"1"}`)
		mustWrite(t, o.openSink(Sink(), "sf.objects=Account", mode), o.records(values...), map[int]string{7: threw, 250: "REQUIRED_FIELD_MISSING"})
		o.wantAccounts("Name", slices.Delete(numbered(250, "~%d"), 7, 8)...)
		if calls := o.sim.Stats().Calls[sfsim.OpCollection]; calls > 18 {
			t.Errorf("REST calls = %d, want at most 18", calls)
		}
	})
}

func TestUniqueValueIsFreeOnceAnEarlierRecordGaveItUp(t *testing.T) {
	inEachWriteMode(t, func(t *testing.T, mode string) {
		o := newTestOrg(t)
		sink := o.openSink(Sink(), "sf.objects=Account", mode)
		mustWrite(t, sink, o.records(numbered(9, `{"Name":"~%[1]d","Ext__c":"~%[1]d"}`)...), nil)
		var values []string
		takes := append([]string{"~new"}, numbered(7, "~%d")...)
		for i, row := range o.rows("Account", "Name,Id")[:8] {
			_, id, _ := strings.Cut(row, "|")
			values = append(values, `{"_EventType":"updated","Id":"`+id+`","Ext__c":"`+takes[i]+`"}`)
		}
		values[7] = strings.Replace(values[7], "~6", "~8", 1) // which nobody gives up
		mustWrite(t, sink, o.records(values...), map[int]string{7: "DUPLICATE_VALUE: Ext__c must be unique"})
		o.wantAccounts("Ext__c", append(takes[:7], "~7", "~8")...)
	})
}

func TestBulkFailureWithNoStatusCodeIsConfirmedByREST(t *testing.T) {
	o, tap, sink, records := newBulkRig(t)
	o.sim.Lock("Account", "Name", o.prefix+"first", 1)
	tap.once("failedResults", replacing("UNABLE_TO_LOCK_ROW:", "TooManyLockFailure:"))
	mustWrite(t, sink, records, secondIsNameless)
	o.wantAccounts("Name", "~first", "~last")
}

func TestOutageMakesNoRejectionWhereverItsCodeStands(t *testing.T) {
	for _, code := range []string{
		"INSERT_UPDATE_DELETE_NOT_ALLOWED_DURING_MAINTENANCE", "STORAGE_LIMIT_EXCEEDED", "TERRITORY_REALIGN_IN_PROGRESS",
		"RECORD_IN_USE_BY_WORKFLOW", "API_CURRENTLY_DISABLED", "PLATFORM_EVENT_ENCRYPTION_ERROR",
	} {
		t.Run(code, func(t *testing.T) {
			o := newSimulatedOrg(t, sfsim.Options{})
			o.sim.Inject(sfsim.Fault{Op: sfsim.OpCollection, Times: 1, Status: http.StatusBadRequest, Code: code})
			o.sim.Reject("Account", sfsim.Rule{Code: code, Times: 1})
			o.sim.Reject("Account", sfsim.Rule{Code: "CANNOT_EXECUTE_FLOW_TRIGGER", Message: "Update failed; first error: " + code + ", try later", Times: 1})
			if retries := mustWrite(t, o.openSink(Sink(), "sf.objects=Account"), o.records(`{"Name":"~a"}`), nil); retries != 3 {
				t.Errorf("retries = %d, want 3", retries)
			}
			o.wantAccounts("Name", "~a")
		})
	}
}

// SOQL refuses a whole query for one string of over 4,000 characters.
func TestExternalIDThatNoRowCanHaveIsNotLookedUp(t *testing.T) {
	o := newSimulatedOrg(t, sfsim.Options{})
	records := o.records(`{"_EventType":"deleted","Ext__c":"` + strings.Repeat("x", 4001) + `"}`)
	mustWrite(t, o.openSink(Sink(), upsertByExt...), records, map[int]string{0: "STRING_TOO_LONG: Ext__c is too long"})
	if queries := o.sim.Stats().Calls[sfsim.OpQuery]; queries > 0 {
		t.Errorf("queries = %d, want none", queries)
	}
}
