package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/connectd-io/connectd/internal/cli/term"
)

const modulePath = "github.com/connectd-io/connectd"

// release is set by the linker, where a build may have no repository to ask.
var release string

// Version returns the version of connectd that a release, or else the go command, stamped into the program.
func Version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append([]*debug.Module{&info.Main}, info.Deps...) {
			if module.Path == modulePath && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(devel)"
}

func versionLine() string {
	return fmt.Sprintf("connectd %s %s %s/%s", Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  withUsage(cobra.NoArgs),
		Run:   func(cmd *cobra.Command, _ []string) { term.New(cmd.OutOrStdout()).Line("%s", versionLine()) },
	}
}
