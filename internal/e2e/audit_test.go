package e2e

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

// An input is one record that a test gave a connector. Its id is its index among the inputs.
type input struct {
	partition int32 // order counts only within one
	bad       bool  // it belongs on the DLQ
}

// findings are the ids of the inputs that went wrong, by how.
type findings struct {
	lost       []int // in neither place
	doubled    []int // more than once in one place
	inBoth     []int
	misplaced  []int // good and only on the DLQ, or bad and only in the output
	disordered []int // first seen after a later input of its partition
	unknown    []int // seen, but no input
}

// audit compares the inputs with the ids found in the output and on the DLQ,
// each in the order of their arrival.
func audit(inputs []input, output, letters []int) findings {
	var f findings
	inOutput, onDLQ := f.tally(inputs, output), f.tally(inputs, letters)
	for id, in := range inputs {
		written, lettered := inOutput[id], onDLQ[id]
		if written > 1 || lettered > 1 {
			f.doubled = append(f.doubled, id)
		}
		switch {
		case written == 0 && lettered == 0:
			f.lost = append(f.lost, id)
		case written > 0 && lettered > 0:
			f.inBoth = append(f.inBoth, id)
		case in.bad != (lettered > 0):
			f.misplaced = append(f.misplaced, id)
		}
	}
	return f
}

// tally returns how often each input arrived in one place.
func (f *findings) tally(inputs []input, arrivals []int) []int {
	counts, latest := make([]int, len(inputs)), map[int32]int{}
	for _, id := range arrivals {
		if id < 0 || id >= len(inputs) {
			f.unknown = append(f.unknown, id)
			continue
		}
		partition := inputs[id].partition
		if counts[id]++; counts[id] == 1 && id < latest[partition] {
			f.disordered = append(f.disordered, id)
		}
		latest[partition] = max(latest[partition], id)
	}
	return counts
}

// String is empty when each input is in its right place exactly once.
func (f findings) String() string {
	var faults []string
	note := func(fault string, ids []int) {
		if len(ids) > 0 {
			faults = append(faults, fmt.Sprintf("%d %s, first %v", len(ids), fault, ids[:min(len(ids), 10)]))
		}
	}
	note("lost", f.lost)
	note("doubled", f.doubled)
	note("in both places", f.inBoth)
	note("in the wrong place", f.misplaced)
	note("out of order", f.disordered)
	note("unknown", f.unknown)
	return strings.Join(faults, "; ")
}

func (f findings) wantExactlyOnce(t *testing.T) {
	t.Helper()
	if faults := f.String(); faults != "" {
		t.Errorf("audit: %s", faults)
	}
}

func (f findings) wantAtLeastOnce(t *testing.T) {
	t.Helper()
	f.doubled = nil
	f.wantExactlyOnce(t)
}

func TestAuditFindsEachFault(t *testing.T) {
	inputs := []input{{partition: 0}, {partition: 1}, {partition: 0}, {partition: 1, bad: true}}
	for _, tt := range []struct {
		name            string
		output, letters []int
		want            findings
	}{
		{"partitions may interleave", []int{1, 0, 2}, []int{3}, findings{}},
		{"a lost row", []int{0, 1}, []int{3}, findings{lost: []int{2}}},
		{"a lost letter", []int{0, 1, 2}, nil, findings{lost: []int{3}}},
		{"a repeat is no disorder", []int{0, 1, 2, 0}, []int{3, 3}, findings{doubled: []int{0, 3}}},
		{"a row and a letter", []int{0, 1, 2}, []int{1, 3}, findings{inBoth: []int{1}}},
		{"places swapped", []int{0, 1, 3}, []int{2}, findings{misplaced: []int{2, 3}}},
		{"overtaken", []int{2, 1, 0}, []int{3}, findings{disordered: []int{0}}},
		{"never sent", []int{0, 1, 2, 4}, []int{3, -1}, findings{unknown: []int{4, -1}}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			got := audit(inputs, tt.output, tt.letters)
			if !reflect.DeepEqual(got, tt.want) {
				t.Errorf("findings = %q, want %q", got, tt.want)
			}
			if silent, clean := got.String() == "", reflect.DeepEqual(tt.want, findings{}); silent != clean {
				t.Errorf("findings %#v read as %q", got, got)
			}
		})
	}
}
