package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/connectd-io/connectd/connect"
	"github.com/connectd-io/connectd/internal/cli/client"
	"github.com/connectd-io/connectd/internal/cli/term"
)

// checkCluster checks each connector of a running Kafka Connect cluster, which it only reads.
func (f checkFlags) checkCluster(ctx context.Context, plugins []connect.Plugin, out term.Printer) error {
	check, err := f.clusterChecker(plugins)
	if err != nil {
		return err
	}
	cluster, err := client.New(f.from)
	if err == nil {
		err = f.logIn(cluster)
	}
	var configs map[string]map[string]string
	if err == nil {
		configs, err = cluster.Configs(ctx)
	}
	if err != nil {
		return fmt.Errorf("read the cluster of --from: %w", err)
	}
	verdicts := []verdict{}
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		report, err := check(ctx, configs[name])
		if err != nil {
			return fmt.Errorf("check connector %q: %w", name, err)
		}
		verdicts = append(verdicts, newVerdict("", name, report))
	}
	return f.printTakeover(out, verdicts, configs)
}

// clusterChecker has a worker's own defaults where no file is given, not those of connectd dev.
func (f checkFlags) clusterChecker(plugins []connect.Plugin) (checker, error) {
	if f.worker == "" {
		return f.local(plugins, nil)
	}
	return f.checker(plugins)
}

func (f checkFlags) printTakeover(out term.Printer, verdicts []verdict, configs map[string]map[string]string) (err error) {
	blocked := len(slices.DeleteFunc(slices.Clone(verdicts), func(v verdict) bool { return v.Valid }))
	if f.json {
		err = out.JSON(verdicts)
	} else {
		for _, v := range verdicts {
			result := term.Green.Text("runs as it is")
			if !v.Valid {
				result = term.Red.Text("blocked")
			}
			out.Line("%s: %s", term.Bold.Text(v.Name), result)
			out.Line("  class      %s", configs[v.Name]["connector.class"])
			v.printFindings(out)
		}
		out.Line("%d of %s can run unchanged.", len(verdicts)-blocked, plural(len(verdicts), "connector"))
		if f.worker == "" {
			out.Line("The API does not show the workers' own settings, such as converters; add --worker FILE to check with them.")
		}
	}
	if blocked > 0 {
		return fmt.Errorf("%d of %d blocked", blocked, len(verdicts))
	}
	return err
}
