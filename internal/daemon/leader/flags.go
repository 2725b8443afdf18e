package leader

import (
	"io"
	"strings"

	"github.com/spf13/pflag"
)

// LeaseName returns the name of the Lease that an autoscaler with this command line takes, or "" if it takes none.
func LeaseName(argv []string) string {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	elects := flags.Bool("leader-elect", true, "")
	name := flags.String("leader-elect-resource-name", "cluster-autoscaler", "")
	_ = flags.Parse(argv) // the autoscaler reports a wrong value itself
	if !*elects {
		return ""
	}
	return *name
}
