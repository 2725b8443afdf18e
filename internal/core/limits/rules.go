package limits

import (
	"fmt"
	"math"
	"time"
)

// Rounding is the tolerance of a budget. Prices are decimal, so one of exactly three nodes can divide to 2.999….
const Rounding = 1e-9

// State is all that a pool's limits depend on.
type State struct {
	// NotOurs, if it has a reason, freezes the pool.
	NotOurs Note
	// Min and Max are the user's limits.
	Min, Max int
	Target   int
	// Surge is set while the pool has more live nodes than its count.
	Surge bool
	// Occupied counts the deleting nodes that the API's count still includes.
	Occupied int
	// Open counts the orders that were given up. They are outside the target, and still stand at DigitalOcean.
	Open int
	// InFlight counts the nodes that were on order at a restart, which the next increases get without buying.
	InFlight int

	Restrictions []Restriction
	Holds        []Hold
	// Spending is nil without a budget.
	Spending *Spending
	// Family is nil for a pool that has no other sizes.
	Family *Family
	Floor  Floor
	// Scheduled is zero outside the windows of min-during.
	Scheduled Scheduled
}

// Hold keeps a pool from shrinking below a size.
type Hold struct {
	Note
	Keep int
}

// Family is the pool's share of what its parent's max pays for, counted in nodes of the parent's size.
type Family struct {
	Parent string
	Max    int
	// Weight is what one of this pool's nodes takes, or 0 if a price is unknown. Others is what the other members take.
	Weight, Others float64
	// Stale is set while the other pools cannot be listed.
	Stale bool
}

// paysFor returns how many of the pool's nodes fit beside what others take.
func (f Family) paysFor(others float64) int {
	if f.Weight == 0 {
		return 0
	}
	return Spending{Ceiling: float64(f.Max), Others: others, Price: f.Weight}.affordable()
}

// Floor is the pool's share of its family's family-min. The zero value has no effect.
type Floor struct {
	Parent string
	Min    int
	// Least is the size below which the family would have too few nodes. Shown is the min for the autoscaler, which
	// is higher while the spare nodes are another member's to lose, or while this member is to make up a shortfall.
	Least, Shown int
}

// Spending is the pool's place in the budget, in USD an hour.
type Spending struct {
	Ceiling float64
	// Others is what all other pools have, await, or need to reach their min.
	Others float64
	// Price is that of one of this pool's nodes.
	Price float64
	// Unpriced names a size that counts towards the budget and has no known price.
	Unpriced string
	// Stale is set while the other pools cannot be listed.
	Stale bool
}

// owedMin is the min that the pool should grow to. Nothing is bought for an open order, which still stands,
// nor yet for a deleting node in the count, which may have a replacement on its way, as in an upgrade.
func (s State) owedMin() int { return min(s.Min, max(s.Target, s.Min-s.Occupied-s.Open)) }

// kept is the least ceiling that a cap on money sets, as it never removes a node or undercuts a min.
func (s State) kept() int { return max(s.Target, s.owedMin()) }

func (s State) bounds() []bound {
	var all []bound
	if s.Surge {
		all = append(all, bound{
			floor:     s.Target,
			ceiling:   unbounded,
			noRemoval: true,
			Note: Note{
				Reason: Upgrade,
				Kind:   Wait,
				Message: "the pool has more live nodes than its node count at DigitalOcean, which is normal during a " +
					"cluster upgrade; no node is removed until they agree, so if no upgrade is running, set the " +
					"pool's count to the number of its nodes",
			},
		})
	}
	if s.Occupied > 0 {
		all = append(all, bound{ceiling: max(s.Max-s.Occupied, s.Target), Note: Note{
			Reason: Deleting,
			Kind:   Routine,
			Message: "the pool's count still includes nodes that are being deleted; they count towards its min and " +
				"max until they are gone",
		}})
	}
	for _, r := range s.Restrictions {
		all = append(all, s.boundOf(r))
	}
	for _, h := range s.Holds {
		if h.Keep > 0 {
			all = append(all, bound{Note: h.Note, floor: min(h.Keep, s.Target), ceiling: unbounded, advisory: true})
		}
	}
	all = append(all, s.floorBounds()...)
	all = append(all, s.familyBounds()...)
	return append(all, s.budgetBounds()...)
}

func (s State) floorBounds() []bound {
	f := s.Floor
	if f.Shown == 0 {
		return nil
	}
	note := Note{Reason: FamilyMin, Kind: Limit, Message: fmt.Sprintf(
		"pool %q and its siblings keep %d nodes together, %d of them here; lower its family-min to allow fewer",
		f.Parent,
		f.Min,
		f.Shown,
	)}
	quiet := f.Shown < s.Target || f.Shown <= s.owedMin()
	return []bound{
		{Note: note, floor: f.Least, ceiling: unbounded, quiet: true},
		{Note: note, floor: f.Shown, ceiling: unbounded, quiet: quiet, advisory: true},
	}
}

func (s State) familyBounds() []bound {
	f := s.Family
	switch {
	case f == nil:
		return nil
	case f.Stale:
		return []bound{
			s.staleBound(
				"DigitalOcean's API does not list the pools, so the cost of this pool's siblings is unknown and " +
					"nothing above min is bought; check the token and DigitalOcean's status",
			),
		}
	case f.Weight == 0:
		return []bound{
			{
				ceiling: s.kept(),
				Note: Note{Reason: PriceUnknown, Kind: Problem, Message: fmt.Sprintf("the price of this size or "+
					"of pool %q is not known, so it cannot be counted towards that pool's max; the parent still grows",
					f.Parent)},
			},
		}
	}
	ceiling := max(f.paysFor(f.Others)-s.Occupied, s.kept())
	if ceiling >= s.Max {
		return nil
	}
	// Most members are below the parent's max all the time, which is news only once it stops them.
	return []bound{
		{ceiling: ceiling, quiet: ceiling > s.Target, Note: Note{Reason: FamilyMax, Kind: Limit, Message: fmt.Sprintf(
			"pool %q and its siblings may cost as much as %d nodes of its own size, which leaves this pool %d; raise "+
				"its max to allow more",
			f.Parent,
			f.Max,
			ceiling,
		)}},
	}
}

func (s State) budgetBounds() []bound {
	b := s.Spending
	most := s.Max
	switch {
	case b == nil:
		return nil
	case b.Stale:
		return []bound{
			s.staleBound("max_hourly_cost is set and the pools cannot be listed, so nothing above min is bought"),
		}
	case b.Unpriced != "":
		return []bound{
			{
				ceiling: s.kept(),
				Note: Note{Reason: PriceUnknown, Kind: Problem, Message: fmt.Sprintf("max_hourly_cost is set and "+
					"size %q has no known price, so nothing above min is bought; check that the token has the scope "+
					"sizes:read", b.Unpriced)},
			},
		}
	case s.Family != nil:
		most = min(most, s.Family.paysFor(0))
	}
	ceiling := max(b.affordable()-s.Occupied, s.kept())
	if ceiling >= most {
		return nil
	}
	return []bound{
		{
			ceiling: ceiling,
			Note: Note{
				Reason: Budget,
				Kind:   Limit,
				Message: fmt.Sprintf("the budget (max_hourly_cost $%g) allows this pool "+
					"%d nodes at $%g an hour, as other pools take $%.2f; raise max_hourly_cost to allow more",
					b.Ceiling, ceiling, b.Price, b.Others),
			},
		},
	}
}

func (s State) staleBound(message string) bound {
	return bound{ceiling: s.kept(), Note: Note{Reason: StaleList, Kind: Pause, Message: message, Remembered: true}}
}

func (s State) boundOf(r Restriction) bound {
	b := bound{Note: r.Note, ceiling: unbounded, effect: r.Effect}
	b.Message += "; " + r.Effect.String()
	if !r.Until.IsZero() {
		b.Message += " until " + r.Until.UTC().Format(time.RFC3339)
	}
	switch r.Effect {
	case HoldScaleDown:
		b.floor = s.Target
		b.advisory = true
	case HoldScaleUp:
		b.ceiling = s.Target
		b.advisory = true
	case RefuseScaleUp:
		b.ceiling = s.Target
	case RefuseScaleUpAboveMin:
		b.ceiling = max(s.kept(), s.Scheduled.Nodes)
	case KeepLastNode:
		b.floor = min(1, s.Target)
	case RefuseProvisioningDelete, OnlyReport: // these leave the range as it is
	}
	return b
}

func (b Spending) affordable() int {
	return int(min(math.Floor((b.Ceiling-b.Others)/b.Price+Rounding), math.MaxInt32))
}
