package capture

import (
	"slices"
	"testing"

	"github.com/jackc/pglogrepl"
)

const threeTimelines = "1\t0/3000\tno recovery target specified\n\n# a comment\n3\t1/A0\tbefore 2026-01-01\n"

func TestAPositionIsPlacedOnAHistory(t *testing.T) {
	timelines, err := parseTimelines("7", 4, threeTimelines)
	first, third, present := timeline{"7", 1, 0}, timeline{"7", 3, 0x3000}, timeline{"7", 4, 1<<32 | 0xA0}
	if want := []timeline{first, third, present}; err != nil || !slices.Equal(timelines, want) {
		t.Fatalf("timelines = %v, %v; want %v", timelines, err, want)
	}
	for _, tt := range []struct {
		name               string
		on                 timeline
		commit, sent, want pglogrepl.LSN // zero for a stop
	}{
		{"no history is stored", timeline{}, 0x9000, 0x9000, 0x9000},
		{"on the present timeline", present, 2 << 32, 2 << 32, 2 << 32},
		{"at a fork", first, 0x3000, 0x3000, 0x3000},
		{"idle past a fork", first, 0x9000, 0x2000, 0x3000},
		{"in the transaction that a fork cut off", first, 0x3000, 0x3001, 0},
		{"a snapshot was read past a fork", first, 0x2000, 0x4000, 0},
		{"on a later ancestor", third, 0x9000, 0x9000, 0x9000},
		{"on a sibling", timeline{"7", 2, 0x3000}, 0x4000, 0x4000, 0},
		{"on a sibling that took the same id", timeline{"7", 3, 0x2000}, 0x4000, 0x4000, 0},
		{"in another cluster", timeline{"8", 1, 0}, 0x1000, 0x1000, 0},
	} {
		stored, err := parsePosition(position{commit: tt.commit, sent: tt.sent, timeline: tt.on}.offset())
		got, ok := history{timelines: timelines}.place(stored)
		if err != nil || ok != (tt.want > 0) || ok && (got.commit != tt.want || got.timeline != present) {
			t.Errorf("%s: placed at %s on %s (%t, %v), want %s", tt.name, got.commit, got.timeline, ok, err, tt.want)
		}
	}
}

func FuzzTimelines(f *testing.F) {
	f.Add(threeTimelines)
	f.Fuzz(func(t *testing.T, file string) {
		if timelines, err := parseTimelines("7", 9, file); err == nil && (timelines[0].start != 0 || timelines[len(timelines)-1].id != 9) {
			t.Errorf("timelines of %q = %v, want them to run from the start to timeline 9", file, timelines)
		}
	})
}
