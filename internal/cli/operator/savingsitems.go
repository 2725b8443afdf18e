package operator

import (
	"fmt"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/savings"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/sizing"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// savingsItem is a step or a pin, as the one list shows it.
type savingsItem struct {
	title, change, risk string
	workloads           []string
	// saves is what it takes off the monthly bill, and leaves what remains of that.
	saves, leaves  float64
	safe, unpriced bool

	commands []string
	edits    []advice.Edit
	requests []sizing.Advice
}

func itemsOf(r savings.Report) (items []savingsItem) {
	for _, step := range r.Steps {
		if step.Saves != 0 || len(step.Commands)+len(step.Edits) > 0 {
			items = append(items, itemOfStep(step))
		}
	}
	bill := r.Monthly - r.Saves
	for _, pin := range r.Pins {
		bill -= pin.Monthly
		items = append(items, savingsItem{
			title:     pin.Title,
			change:    pin.Change + ".",
			risk:      pin.Risk,
			workloads: pin.Workloads,
			saves:     pin.Monthly,
			leaves:    bill,
			unpriced:  pin.Unpriced,
			commands:  pin.Commands,
			edits:     pin.Edits,
			requests:  pin.Requests,
		})
	}
	return items
}

func itemOfStep(step savings.Step) savingsItem {
	item := savingsItem{
		safe:     true,
		saves:    step.Saves,
		leaves:   step.Monthly,
		commands: step.Commands,
		edits:    step.Edits,
		requests: step.Requests,
	}
	moves := " That moves no pod."
	if step.PodMoves > 0 {
		moves = fmt.Sprintf(" That moves %s.", output.Count(step.PodMoves, "pod"))
	}
	switch {
	case step.Name == savings.HigherRequests:
		item.title = "Requests are missing, or below what the pods use"
		item.change = "Raise them first. Such pods are starved or killed once their nodes are full."
	case len(step.Commands) == 0:
		item.title = "Some nodes are no longer needed"
		item.change = "Wait until the autoscaler has removed them." + moves
	case step.Name == savings.Autoscaling:
		item.title = "Pools are not scaled by doks-autoscaler"
		item.change = "Opt them in, with consolidation." + moves
	case step.Name == savings.Consolidation:
		item.title = "Pools are not consolidated"
		item.change = "Let moves pack their pods onto fewer nodes." + moves
	default:
		item.title = "Pools have only one size of node"
		item.change = "Let them choose among the sizes of their own class of CPU." + moves
	}
	if step.OffDedicated > 0 {
		item.risk = fmt.Sprintf(
			"This moves %s from dedicated CPUs to shared ones. To keep a pod on dedicated CPUs, give it a node "+
				"selector, which lowers the saving.",
			output.Count(step.OffDedicated, "pod"),
		)
	}
	if step.Displaced > 0 {
		item.risk = fmt.Sprintf(
			"There is no room for %s at these requests until the pools may grow, so take the next step before you "+
				"roll them out.",
			output.Count(step.Displaced, "pod"),
		)
	}
	return item
}

func (item savingsItem) heading(number int) string {
	switch {
	case item.unpriced:
		return fmt.Sprintf("%d. %s: not priced", number, item.title)
	case item.saves == 0 && item.safe:
		return fmt.Sprintf("%d. %s: leaves the bill as it is", number, item.title)
	case item.saves == 0:
		return fmt.Sprintf("%d. %s: saves only together with what follows", number, item.title)
	}
	return fmt.Sprintf(
		"%d. %s: %s, for a bill of %s",
		number,
		item.title,
		saves(item.saves),
		output.Dollars(item.leaves),
	)
}

func saves(dollars float64) string {
	if dollars < 0 {
		return "costs " + output.Dollars(-dollars) + " more"
	}
	return "saves " + output.Dollars(dollars)
}
