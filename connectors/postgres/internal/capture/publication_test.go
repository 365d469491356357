package capture

import (
	"strings"
	"testing"
	"time"

	"github.com/connectd-io/connectd/internal/testenv"
)

// PostgreSQL 18 skips such changes with a warning, where older servers fail.
func missingPublicationStopsTheTask(t *testing.T, server string) {
	rig := newRig(t, server, oneTable)
	rig.exec("ALTER DATABASE " + rig.slot + " SET client_min_messages = error")
	r := rig.start()
	r.want()
	r.commit(r.last)
	r.stop()
	rig.awaitFreeSlot()
	rig.exec("INSERT INTO t VALUES (1)")
	end := rig.walEnd()
	rig.set("publication.name=another")
	r, err := rig.tryStart()
	if err == nil {
		err = r.failure(end)
	}
	wantWords(t, err.Error(), `the publication "another" did not exist`)
}

func tablesThatComeAndGoAreNamed(t *testing.T, server string) {
	rig := newRig(t, server, oneTable, "publication.autocreate.mode=filtered", "table.include.list=public.(t|u)")
	rig.timing.probe = 10 * time.Millisecond
	r := rig.start()
	r.exec("INSERT INTO t VALUES (1)", "CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)")
	r.want("t c {id:1} null {id:1,v:null}")
	r.exec("ALTER TABLE t RENAME TO old", "INSERT INTO old VALUES (2)")
	r.want()
	wantWords(t, r.said.String(), "warning: public.t is now public.old")
	testenv.Eventually(t, "the status to name the table that is not sent", func() bool {
		return strings.Contains(r.said.String(), "publication: nothing is captured of public.u")
	})
	r.commit(r.last)
	r.stop()
	rig.awaitFreeSlot()

	rig.start().want()
	wantWords(t, r.said.String(), "warning: Only later changes are captured of public.u")
}

func sharedTopicDrawsAWarning(t *testing.T, server string) {
	rig := newRig(t, server, `CREATE TABLE "注文" (id int PRIMARY KEY); CREATE TABLE "顧客" (id int PRIMARY KEY)`)
	wantWords(t, rig.check(), "public.注文 and public.顧客 share the topic db.public.__")
}
