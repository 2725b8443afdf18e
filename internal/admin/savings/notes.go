package savings

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// whatStays names what keeps nodes once all changes are made, and gets no advice.
func (p *simulation) whatStays() (notes []string) {
	const mostNamed = 6
	kept := map[advice.Fix]sets.Set[*cluster.Node]{advice.NotTheUsers: {}, advice.ByHand: {}}
	keepers := map[advice.Fix]sets.Set[string]{advice.NotTheUsers: {}, advice.ByHand: {}}
	p.eachRemedy(func(n *cluster.Node, r advice.Remedy) {
		if kept[r.Fix] != nil && causeOf(r) == "" && r.Cause != rules.Busy {
			kept[r.Fix].Insert(n)
			keepers[r.Fix].Insert(r.Object())
		}
	})
	if nodes := kept[advice.NotTheUsers]; len(nodes) > 0 {
		notes = append(notes, fmt.Sprintf(
			"Pods that an operator manages prevent the removal of %s: %s. Only that operator's own settings can "+
				"change this.",
			p.priced(slices.Collect(maps.Keys(nodes))),
			Listed(sets.List(keepers[advice.NotTheUsers]), mostNamed),
		))
	}
	if nodes := kept[advice.ByHand]; len(nodes) > 0 {
		notes = append(notes, fmt.Sprintf(
			"Pods that cannot be moved prevent the removal of %s: %s. Run doks-autoscaler why node for the reason.",
			p.priced(slices.Collect(maps.Keys(nodes))),
			Listed(sets.List(keepers[advice.ByHand]), mostNamed),
		))
	}
	forTasks := slices.DeleteFunc(p.scaledNodes(), func(n *cluster.Node) bool {
		return n.Empty() || len(n.LongLived()) > 0
	})
	if len(forTasks) > 0 {
		notes = append(notes, fmt.Sprintf(
			"Only tasks, such as Jobs or CI builds, run on %s. The figures assume that those nodes stay, so you "+
				"save their price too whenever no task runs.",
			p.priced(forTasks),
		))
	}
	return notes
}

func (p *simulation) priced(nodes []*cluster.Node) string {
	monthly := 0.0
	for _, n := range nodes {
		monthly += p.Offerings[n.Offering].Monthly
	}
	return fmt.Sprintf("%s for %s a month", output.Count(len(nodes), "node"), output.Dollars(monthly))
}
