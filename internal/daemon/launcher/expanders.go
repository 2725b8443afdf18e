package launcher

import (
	"slices"
	"strings"
)

// cheapest is our expander, which the autoscaler knows as grpc. It falls back on leastWaste.
const cheapest, leastWaste = "cheapest", "least-waste"

// expanders returns the chain as a user would write it.
func (a Args) expanders() []string {
	if a.given["expander"] {
		return strings.Split(a.expander, ",")
	}
	chain := []string{"priority", cheapest}
	if a.hasOwnGRPCExpander() {
		chain[1] = leastWaste
	}
	if a.Namespace == SystemNamespace {
		// The priorities there are those of DOKS, and would rule out the pools they do not name.
		return chain[1:]
	}
	return chain
}

func (a Args) hasOwnGRPCExpander() bool {
	return a.given["grpc-expander-url"] || a.given["grpc-expander-cert"] ||
		slices.Contains(strings.Split(a.expander, ","), "grpc")
}

func (a Args) childExpanders() string {
	chain := a.expanders()
	if i := slices.Index(chain, cheapest); i >= 0 {
		// At the end of the chain, the autoscaler would answer a failed call with a random choice.
		chain[i] = "grpc"
		if i == len(chain)-1 && !slices.Contains(chain, leastWaste) {
			chain = append(chain, leastWaste)
		}
		// The chain ends once one option is left, and ours must see even a lone one. So it goes first, and applies the
		// priorities itself.
		if a.CheapestAppliesPriorities() {
			chain[i-1], chain[i] = chain[i], chain[i-1]
		}
	}
	return strings.Join(chain, ",")
}

// UsesCheapest reports whether the child will call our expander.
func (a Args) UsesCheapest() bool { return slices.Contains(a.expanders(), cheapest) }

// ReadsPriorities reports whether the child will read the priority expander's ConfigMap.
func (a Args) ReadsPriorities() bool { return slices.Contains(a.expanders(), "priority") }

// CheapestAppliesPriorities reports whether priority comes just before our expander, which then takes its place.
func (a Args) CheapestAppliesPriorities() bool {
	chain := a.expanders()
	i := slices.Index(chain, cheapest)
	return i > 0 && chain[i-1] == "priority"
}
