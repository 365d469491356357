package sfsim

import (
	"context"
	"testing"
	"time"
)

func TestFaultsSkipThenSpoilThenEnd(t *testing.T) {
	o := start(t, Options{})
	o.Inject(Fault{Op: OpLimits, Skip: 1, Times: 2, Status: 429, RetryAfter: 1500 * time.Millisecond})
	equal(t, "another kind of request", o.soql("SELECT Id FROM Account").status, 200)
	var got []string
	for range 4 {
		got = append(got, o.do("GET", "/limits", "").header.Get("Retry-After"))
	}
	equal(t, "Retry-After", got, []string{"", "2", "2", ""})
	remove := o.Inject(Fault{Status: 403, Code: "REQUEST_LIMIT_EXCEEDED"})
	equal(t, "code", o.do("GET", "/limits", "").code(), "REQUEST_LIMIT_EXCEEDED")
	remove()
	equal(t, "after removal", o.do("GET", "/limits", "").status, 200)
	equal(t, "faults", o.Stats().Faults, 3)
	equal(t, "calls", o.Stats().Calls[OpLimits], 6)
}

func TestLostAnswers(t *testing.T) {
	for name, tt := range map[string]struct {
		fault Fault
		rows  int
	}{
		"before the write":  {Fault{Drop: true}, 0},
		"after the write":   {Fault{DropAfter: true}, 1},
		"within the answer": {Fault{CutAfter: 5}, 1},
		"hang":              {Fault{Hang: true}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			o := start(t, Options{})
			ctx, cancel := context.WithCancel(patient(t))
			defer cancel()
			if tt.fault.Hang {
				tt.fault.Do = cancel
			}
			o.Inject(tt.fault)
			if got, err := o.try(ctx, "POST", api+"/sobjects/Account", "application/json", `{"Name":"a"}`); err == nil {
				t.Errorf("answer = %+v, want a failure", got)
			}
			check(t, o.Close())
			equal(t, "rows", len(o.Rows("Account")), tt.rows)
		})
	}
}
