package cli

import (
	"context"
	"time"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/internal/cli/client"
	"github.com/connectd-io/connectd/internal/cli/term"
	"github.com/connectd-io/connectd/internal/dlq"
)

const sampleTimeout = 90 * time.Second

type sampler func(ctx context.Context, config map[string]string, n int) (dlq.Sampled, error)

// withSample has a check go on to try real records with a config that it finds valid.
func (f checkFlags) withSample(check checker, sample sampler) checker {
	return func(ctx context.Context, config map[string]string) (client.Report, error) {
		report, err := check(ctx, config)
		if err != nil || f.sample == 0 || !newVerdict("", "", report).Valid {
			return report, err
		}
		bounded, cancel := context.WithTimeout(ctx, sampleTimeout)
		defer cancel()
		if sampled, err := sample(bounded, config, f.sample); err == nil {
			report.Sample = &sampled
		} else {
			report.Problems = append(report.Problems, connect.Problem{Message: "--sample: " + err.Error()})
		}
		return report, ctx.Err()
	}
}

func printSample(out term.Printer, s *dlq.Sampled) {
	switch {
	case s == nil:
		return
	case s.Records == 0:
		out.Line("  sample     the topics have no records")
		return
	}
	out.Line("  sample     %s: %d would be written, %d filtered, %d would fail", plural(s.Records, "record"), s.Written, s.Filtered, s.Failed)
	printReasons(out, "    ", term.Red, s.Failures)
	if s.Unchecked != "" {
		out.Line("    not checked: %s", s.Unchecked)
	}
}
