// Package advice spells the commands that an answer ends with.
package advice

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/pooledit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// Invocation is how we were called, which advice repeats so that it reaches the same cluster.
type Invocation struct {
	// Flags are the connection flags that were given.
	Flags []string
	// From is the path of the recording that is read in place of a cluster, if one is.
	From string
	// CloudConfig is the path of the cloud config, if there is one.
	CloudConfig string
	// Pod, Namespace and Node are set in our own pod.
	Pod, Namespace, Node string
}

var plainName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// Self is one of our commands, as typed where this one was.
func (i Invocation) Self(args ...string) string {
	var exec []string
	if i.Pod != "" {
		exec = []string{"kubectl", "exec", "--namespace=" + i.Namespace, i.Pod, "--"}
	}
	flags := i.Flags
	if args[0] == "savings" {
		// It covers the whole cluster, and refuses the namespace of a pod.
		flags = slices.DeleteFunc(slices.Clone(flags), func(flag string) bool {
			return strings.HasPrefix(flag, "--namespace=")
		})
	}
	if i.From != "" && slices.Contains([]string{"savings", "why", "nodes"}, args[0]) {
		flags = []string{"--from=" + i.From}
	}
	return output.Command(slices.Concat(exec, []string{"doks-autoscaler"}, args, flags)...)
}

// Set is `pools set` for one of some pools.
func (i Invocation) Set(pools survey.Pools, pool survey.Pool, r pooledit.Request) string {
	ref := pool.Name
	namesake := func(other survey.Pool) bool { return other.ID != pool.ID && (other.Name == ref || other.ID == ref) }
	if !plainName.MatchString(ref) || slices.ContainsFunc(pools.All, namesake) {
		ref = pool.ID
	}
	return i.Self(append([]string{"pools", "set", ref}, r.Flags()...)...)
}

// Kubectl is a command of kubectl for the same cluster.
func (i Invocation) Kubectl(args ...string) string {
	words := append([]string{"kubectl"}, args...)
	for _, flag := range i.Flags {
		if strings.HasPrefix(flag, "--kubeconfig=") || strings.HasPrefix(flag, "--context=") {
			words = append(words, flag)
		}
	}
	return output.Command(words...)
}

// Limit is the request for one limit.
func Limit(key pooltags.Key, n int) pooledit.Request {
	r := pooledit.Request{Set: map[pooltags.Key]string{key: strconv.Itoa(n)}}
	if key == pooltags.Min && n == 0 {
		r.Set[pooltags.ScaleToZero] = "true"
	}
	return r
}

// OptIn makes a pool ours, with the limits that it has or else ones near its size.
func OptIn(pool survey.Pool) pooledit.Request {
	if pool.Owner == nodepools.OwnerManaged {
		fixed := pool.API
		fixed.AutoScale = false
		r := pooledit.Mend(fixed)
		r.Adopt = true
		for _, adopted := range []pooltags.Key{pooltags.Enabled, pooltags.Min, pooltags.Max} {
			delete(r.Set, adopted)
		}
		return r
	}
	r := pooledit.Mend(pool.API)
	r.Set[pooltags.Enabled] = "true"
	if len(r.Set) == 1 && pool.Settings.Max == nil {
		if pool.Settings.Min == nil {
			r.Set[pooltags.Min] = strconv.Itoa(max(pool.Target, 1))
		}
		r.Set[pooltags.Max] = strconv.Itoa(ModestMax(pool))
	}
	return r
}

// ModestMax is a max near the pool's size.
func ModestMax(pool survey.Pool) int {
	least, _ := pool.Settings.Limits()
	return min(2*max(pool.Target, least, 1), pooltags.MaxNodes)
}

// ConsolidateAfter is the value of that tag that we suggest.
const ConsolidateAfter = "5m"
