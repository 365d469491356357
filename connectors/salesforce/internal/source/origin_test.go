package source

import (
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/connectd-io/connectd/internal/sfsim"
)

func TestStreamAtTheTipMissesNothingBeforeItsFirstEvent(t *testing.T) {
	for name, interrupt := range map[string]func(r *run, meanwhile func()) *run{
		"reconnect": func(r *run, meanwhile func()) *run {
			r.org.Inject(sfsim.Fault{Op: sfsim.OpSubscribe, Times: 1, Do: meanwhile})
			r.org.BreakStreams(codes.Unavailable)
			return r
		},
		"expired session": func(r *run, meanwhile func()) *run {
			r.org.Inject(sfsim.Fault{Op: sfsim.OpLogin, Times: 1, Do: meanwhile})
			r.org.ExpireSessions()
			return r
		},
		"restart": func(r *run, meanwhile func()) *run {
			r.stop()
			meanwhile()
			return r.org.resume(committed(t, r.moves), r.settings...)
		},
	} {
		for _, tt := range []struct{ key, object, field string }{
			{"sf.sobjects", "Account", "Name"},
			{"sf.platform.events", "Order_Placed__e", "Order_Number__c"},
		} {
			t.Run(name+" "+tt.object, func(t *testing.T) {
				o := newOrg(t, sfsim.Options{Keepalive: time.Hour})
				add := func(text string) {
					o.insert(tt.object, sfsim.Row{tt.field: text})
					o.pass(time.Minute)
				}
				o.pass(-time.Hour) // the worker's clock must not count
				for _, old := range numbered(3) {
					add(old)
				}
				r := o.streaming("sf.sobjects=", tt.key+"="+tt.object, "sf.gap.recovery=fail", "sf.pubsub.batch.size=2")
				r.until("the stream's start", func() bool { return len(r.moves) > 0 })
				r = interrupt(r, func() { add("missed") })
				hasFields(t, r.take(1)[0], map[string]string{tt.field: `"missed"`})
				add("next")
				hasFields(t, r.take(1)[0], map[string]string{tt.field: `"next"`})
			})
		}
	}
}

func TestCrashInsideTheFirstEventAtTheTipReplaysIt(t *testing.T) {
	o := newOrg(t, sfsim.Options{Keepalive: time.Hour})
	ids := o.accounts("a", "b")
	o.pass(time.Minute)
	r := o.streaming("sf.gap.recovery=fail")
	o.rename("same", ids...)
	r.take(2)
	r = r.restart(1)
	r.expect("updated same", "updated same")
	r.expectNoMore()
}

func TestQuietStreamsPositionOutlivesRetentionWithNoHeartbeat(t *testing.T) {
	o := newOrg(t, sfsim.Options{})
	r := o.streaming("sf.gap.recovery=fail")
	r.until("the start and the first keepalive", func() bool { return len(r.moves) == 2 })
	o.pass(48 * time.Hour)
	o.insert("Contact", sfsim.Row{"LastName": "moves the org's position"})
	r.until("the next keepalive", func() bool { return len(r.moves) == 3 })
	r.Close()
	o.pass(48 * time.Hour)
	o.resume(committed(t, r.moves), r.settings...).expectNoMore()
}

func TestStartThatHasLeftRetentionIsAGap(t *testing.T) {
	o := newOrg(t, sfsim.Options{})
	o.accounts("old")
	o.pass(time.Hour)
	r := o.start("sf.snapshot.enabled=false", "sf.heartbeat.interval.ms=1")
	r.expect("heartbeat")
	r.Close()
	o.accounts("missed")
	o.pass(retention + time.Hour)
	r = r.restart(1)
	r.expect("updated missed")
	r.sawGaps(1)
}
