// Bench measures workers, as processes, against real Kafka and PostgreSQL.
// scripts/bench runs it, and docs/benchmarks.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
)

type options struct {
	connectd, kafka, postgres string
	records, runs             int
	only                      regexp.Regexp
}

func main() {
	log.SetFlags(0)
	var o options
	flag.StringVar(&o.connectd, "connectd", "", "the binary to measure")
	flag.StringVar(&o.kafka, "kafka", "", "a broker's host:port")
	flag.StringVar(&o.postgres, "postgres", "", "a superuser's URL")
	flag.IntVar(&o.records, "records", 1_000_000, fmt.Sprintf("records in a run; %d times as many from topic to topic", copyFactor))
	flag.IntVar(&o.runs, "runs", 3, "runs of each scenario")
	flag.TextVar(&o.only, "only", regexp.MustCompile("."), "a regular expression for the scenarios to run")
	flag.Parse()
	if err := run(&o); err != nil {
		log.Fatalf("bench: %v", err)
	}
}

func run(o *options) (err error) {
	chosen := slices.DeleteFunc(scenarios(o), func(s scenario) bool { return !o.only.MatchString(s.name) })
	drilled := slices.DeleteFunc(slices.Clone(drills), func(d drill) bool { return !o.only.MatchString(d.name) })
	summarizes := o.only.MatchString(summaryScenario)
	switch {
	case o.connectd == "" || o.kafka == "" || o.postgres == "":
		return errors.New("-connectd, -kafka and -postgres are required; scripts/bench sets them")
	case o.records < 1 || o.runs < 1 || flag.NArg() > 0:
		return errors.New("-records and -runs must be at least 1, and there are no arguments but flags")
	case len(chosen)+len(drilled) == 0 && !summarizes:
		return fmt.Errorf("-only %q matches no scenario; docs/benchmarks.md lists them", &o.only)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	l, err := newLab(o.kafka, o.postgres)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.close()) }()

	// Scenarios take turns, so that a slow spell of the machine falls on all alike.
	results, times := map[string][]result{}, map[string][]float64{}
	var summaries []summaryRun
	for round := 1; round <= o.runs; round++ {
		for _, s := range chosen {
			r, err := s.measure(ctx, l)
			if err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			log.Printf("run %d of %d, %s: %s records/s", round, o.runs, s.name, figure(r.steady, "%.0f"))
			results[s.name] = append(results[s.name], r)
		}
		for _, d := range drilled {
			took, err := d.measure(ctx, l, engine{o.connectd, "worker"})
			if err != nil {
				return fmt.Errorf("%s: %w", d.name, err)
			}
			log.Printf("run %d of %d, %s: %.2f s", round, o.runs, d.name, took.Seconds())
			times[d.name] = append(times[d.name], took.Seconds())
		}
		if summarizes {
			r, err := measureSummary(ctx, l, engine{o.connectd, "worker"}, o.records)
			if err != nil {
				return fmt.Errorf("%s: %w", summaryScenario, err)
			}
			log.Printf("run %d of %d, %s: %.2f s", round, o.runs, summaryScenario, r.first)
			summaries = append(summaries, r)
		}
	}
	if summarizes {
		fmt.Printf("\n%d dead letters, medians of %d runs\n\n", o.records, o.runs)
		if err := reportSummaries(os.Stdout, summaries); err != nil || len(chosen)+len(drilled) == 0 {
			return err
		}
	}
	if len(drilled) > 0 {
		fmt.Printf("\n%d workers, medians of %d runs\n\n", clusterSize, o.runs)
		if err := reportDrills(os.Stdout, drilled, times); err != nil || len(chosen) == 0 {
			return err
		}
	}
	fmt.Printf("\n%d records (%d from topic to topic), medians of %d runs\n\n", o.records, copyFactor*o.records, o.runs)
	return report(os.Stdout, chosen, results)
}
