package main

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"
)

func TestDatasetHasItsShareOfBadRecords(t *testing.T) {
	for _, percent := range []int{0, 1, 10} {
		data, bad := dataset{10_000, percent, unreadableFlaws}, 0
		for id := range data.records {
			if data.bad(id) {
				bad++
			}
			if readable := json.Valid(data.value(id)); readable == data.bad(id) {
				t.Fatalf("record %d: bad = %t, yet readable = %t", id, data.bad(id), readable)
			}
		}
		if want := percent * 100; bad != want {
			t.Errorf("bad records at %d%% = %d, want %d", percent, bad, want)
		}
	}
}

func TestTallyWantsEachRecordOnce(t *testing.T) {
	data := dataset{records: 3, badPercent: 1} // record 0 is the bad one
	for _, tt := range []struct {
		ids  []int
		want string
	}{
		{[]int{2, 1}, ""},
		{[]int{1}, "record 2 is missing"},
		{[]int{1, 2, 1}, "record 1 is there twice"},
		{[]int{0}, "record 0 does not belong there"},
		{[]int{3}, "record 3 does not belong there"},
	} {
		good, got := data.tally(false), ""
		for _, id := range tt.ids {
			if err := good.add(id); err != nil {
				got = err.Error()
			}
		}
		if err := good.complete(); err != nil && got == "" {
			got = err.Error()
		}
		if got != tt.want {
			t.Errorf("fault in %v = %q, want %q", tt.ids, got, tt.want)
		}
	}
}

func TestSteadyRateLeavesOutTheStartAndTheIdleEnd(t *testing.T) {
	commits := []commit{{10, 5 * time.Second}, {110, 6 * time.Second}, {310, 7 * time.Second}, {311, time.Minute}}
	if got := steadyRate(commits); got != 150 {
		t.Errorf("rate = %v, want 150", got)
	}
	if got := steadyRate(commits[:2]); !math.IsNaN(got) {
		t.Errorf("rate of two commits = %v, want none", got)
	}
}

func TestReportJudgesMediansAndTheWorstPeak(t *testing.T) {
	chosen := []scenario{
		{name: "base"}, {name: "slow", baseline: "base", target: 0.6}, {name: "quick", baseline: "base", target: 0.6},
		{name: "brief", baseline: "base", target: 0.6},
	}
	var out strings.Builder
	if err := report(&out, chosen, map[string][]result{
		"base":  {{steady: 900}, {steady: 100}, {steady: 1}},
		"slow":  {{steady: 50}, {steady: 60, peakMB: 250}},
		"quick": {{steady: 60}},
		"brief": {{steady: 99}, {steady: math.NaN()}, {steady: 99}},
	}); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"55.0% of base (MISSES 60%)", "250 (MISSES 200)", "60.0% of base (meets 60%)", "raise -records"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the report lacks %q:\n%s", want, &out)
		}
	}
}
