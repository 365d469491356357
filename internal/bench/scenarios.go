package main

import "context"

// copyFactor makes a run from topic to topic last about as long as one into the table.
const copyFactor = 4

const (
	atLeastOnce = "at_least_once"
	exactlyOnce = "exactly_once"
)

// A scenario is one line of the report.
type scenario struct {
	name    string
	measure func(context.Context, *lab) (result, error)

	baseline string  // the scenario that its rate is a share of
	target   float64 // the least share, if there is one
}

// A result is one run. A figure that the run cannot give is NaN.
type result struct {
	steady, overall float64 // records/s
	peakMB          float64
	cpuSeconds      float64
}

func scenarios(o *options) []scenario {
	connectd := engine{o.connectd, "worker"}
	upserts := func(badPercent int, guarantee string) func(context.Context, *lab) (result, error) {
		return trial{connectd, dataset{o.records, badPercent, len(flaws)}, guarantee, newTable}.measure
	}
	copies := func(guarantee string) func(context.Context, *lab) (result, error) {
		return trial{connectd, dataset{copyFactor * o.records, 1, unreadableFlaws}, guarantee, newCopy}.measure
	}
	return []scenario{
		{name: "postgres/limit", measure: limit(o.records).measure},
		{name: "postgres/0%-bad", measure: upserts(0, atLeastOnce), baseline: "postgres/limit", target: 0.60},
		{name: "postgres/1%-bad", measure: upserts(1, atLeastOnce), baseline: "postgres/0%-bad", target: 0.70},
		{name: "postgres/10%-bad", measure: upserts(10, atLeastOnce), baseline: "postgres/0%-bad"},
		{name: "postgres/1%-bad/exactly-once", measure: upserts(1, exactlyOnce), baseline: "postgres/1%-bad", target: 0.85},
		{name: "kafka/1%-bad", measure: copies(atLeastOnce)},
		{name: "kafka/1%-bad/exactly-once", measure: copies(exactlyOnce), baseline: "kafka/1%-bad", target: 0.85},
	}
}
