package poll

import (
	"strings"
	"testing"
)

func TestWhichServersLackTheRowsThatWereSent(t *testing.T) {
	read := walPoint{"7", 2, 500}
	for _, tt := range []struct {
		name     string
		server   history
		fellBack bool
		want     string
	}{
		{"the same, with its last rows deleted", history{now: walPoint{"7", 2, 500}}, true, ""},
		{"restored on the same timeline", history{now: walPoint{"7", 2, 499}}, false, "restored"},
		{"a former primary", history{now: walPoint{"7", 1, 900}}, false, "former primary"},
		{"promoted with the rows", history{walPoint{"7", 3, 900}, 500}, false, ""},
		{"promoted without them", history{walPoint{"7", 3, 900}, 499}, false, "promoted"},
		{"upgraded", history{now: walPoint{"8", 1, 100}}, false, ""},
		{"another cluster with lower ids", history{now: walPoint{"8", 1, 900}}, true, "another cluster"},
		{"a standby", history{}, true, ""},
	} {
		if got := tt.server.lacks(read, tt.fellBack); !strings.Contains(got, tt.want) || tt.want == "" && got != "" {
			t.Errorf("%s: lacks = %q, want %q", tt.name, got, tt.want)
		}
	}
}

func TestAServerThatHidesItsHistoryIsStillPolled(t *testing.T) {
	t.Parallel()
	db := newDatabase(t, orders+"INSERT INTO orders DEFAULT VALUES; REVOKE EXECUTE ON FUNCTION pg_control_system FROM PUBLIC")
	k := db.open(db.config(with(byID, db.plainRole()...)...))
	k.wantIDs(1)
	if notes, _ := k.status(); !strings.Contains(notes["failover"], "would go unnoticed") {
		t.Errorf("notes = %q, want one on failovers", notes)
	}
}
