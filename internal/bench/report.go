package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"text/tabwriter"
)

const memoryTargetMB = 200

func report(out io.Writer, chosen []scenario, results map[string][]result) error {
	steady := func(r result) float64 { return r.steady }
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "scenario\trecords/s\tslowest\tfastest\twith start\tCPU s\tpeak MB\tshare")
	short := false
	for _, s := range chosen {
		runs := results[s.name]
		rates := sorted(runs, steady)
		peak := slices.Max(sorted(runs, func(r result) float64 { return r.peakMB }))
		memory := figure(peak, "%.0f")
		if peak >= memoryTargetMB {
			memory += fmt.Sprintf(" (MISSES %d)", memoryTargetMB)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%.0f\t%s\t%s\t%s\n", s.name,
			figure(median(rates), "%.0f"), figure(slices.Min(rates), "%.0f"), figure(slices.Max(rates), "%.0f"),
			median(sorted(runs, func(r result) float64 { return r.overall })),
			figure(median(sorted(runs, func(r result) float64 { return r.cpuSeconds })), "%.1f"),
			memory, s.share(median(rates)/median(sorted(results[s.baseline], steady))))
		short = short || math.IsNaN(median(rates))
	}
	if short {
		fmt.Fprintln(table, "\nA run with fewer than three commits has no steady rate: raise -records.")
	}
	return table.Flush()
}

func (s scenario) share(share float64) string {
	if math.IsNaN(share) {
		return ""
	}
	text := fmt.Sprintf("%.1f%% of %s", 100*share, s.baseline)
	switch {
	case s.target == 0:
		return text
	case share < s.target:
		return fmt.Sprintf("%s (MISSES %.0f%%)", text, 100*s.target)
	}
	return fmt.Sprintf("%s (meets %.0f%%)", text, 100*s.target)
}

func figure(value float64, format string) string {
	if math.IsNaN(value) {
		return "-"
	}
	return fmt.Sprintf(format, value)
}

// sorted returns one figure of each run, with any NaN first.
func sorted(runs []result, of func(result) float64) []float64 {
	values := make([]float64, len(runs))
	for i, r := range runs {
		values[i] = of(r)
	}
	slices.Sort(values)
	return values
}

// median is NaN unless every run gave the figure.
func median(sorted []float64) float64 {
	if len(sorted) == 0 || math.IsNaN(sorted[0]) {
		return math.NaN()
	}
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
