package pooledit

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// State is the part of a pool that says who scales it, and how.
type State struct {
	// Tags holds our tags only.
	Tags []string
	// Managed is the zero value while auto_scale is off.
	Managed Managed
}

// Managed is a pool's setting for DOKS's own autoscaler.
type Managed struct {
	On       bool
	Min, Max int
}

func stateOf(pool doks.Pool) State {
	state := State{
		Tags: slices.DeleteFunc(slices.Clone(pool.Tags), func(tag string) bool { return !pooltags.Ours(tag) }),
	}
	if pool.AutoScale {
		state.Managed = Managed{On: true, Min: pool.MinNodes, Max: pool.MaxNodes}
	}
	return state
}

func (s State) equal(other State) bool {
	return s.Managed == other.Managed && len(Missing(s.Tags, other.Tags)) == 0 && len(Missing(other.Tags, s.Tags)) == 0
}

// Plan is a validated change to one pool.
type Plan struct {
	Pool          doks.Pool
	Before, After State
}

// Changes reports whether there is anything to write.
func (p Plan) Changes() bool { return !p.Before.equal(p.After) }

// NewPlan works out what a request makes of a pool, and refuses a result that the provider would.
func NewPlan(pool doks.Pool, r Request) (Plan, error) {
	plan := Plan{Pool: pool, Before: stateOf(pool)}
	err := r.check()
	switch {
	case err != nil:
	case r.Release:
		plan.After, err = release(pool, r)
	case r.Adopt:
		plan.After, err = adopt(pool, r)
	default:
		plan.After, err = retag(pool, r)
	}
	if err == nil {
		err = r.checkEffect(plan.After.Tags)
	}
	if err != nil {
		return Plan{}, fmt.Errorf("pool %q was not changed: %w", pool.Name, err)
	}
	return plan, nil
}

func (r Request) check() error {
	if r.Adopt && r.Release {
		return errors.New("--adopt and --release are opposites; keep one")
	}
	for _, tag := range r.RemoveTags {
		if !pooltags.Ours(tag) {
			return fmt.Errorf(
				"--remove-tag takes only tags that begin with %s or %s, not %q",
				pooltags.Prefix,
				pooltags.AliasPrefix,
				tag,
			)
		}
	}
	for _, key := range r.Unset {
		if _, set := r.Set[key]; set {
			return fmt.Errorf("--%s and --unset=%s are opposites; keep one", key, key)
		}
	}
	return nil
}

// checkEffect refuses to set a tag that would do nothing.
func (r Request) checkEffect(tags []string) error {
	settings, _ := pooltags.Parse(tags) // the plan has checked them
	for _, key := range settings.Ineffective() {
		if _, set := r.Set[key]; set {
			return fmt.Errorf("--%s has no effect without the tag %s; pass --%[2]s too", key, pooltags.ConsolidateAfter)
		}
	}
	return nil
}

func retag(pool doks.Pool, r Request) (State, error) {
	before := stateOf(pool)
	if pool.AutoScale && r.Set[pooltags.Enabled] == "true" {
		return State{}, errors.New("DOKS's managed autoscaler scales it; pass --adopt to take it over")
	}
	after := State{Tags: r.edit(before.Tags), Managed: before.Managed}
	settings, err := pooltags.Parse(after.Tags)
	if err != nil {
		return State{}, invalid(err)
	}
	parent := settings.SiblingOf
	if parent != nil && slices.ContainsFunc(r.keys(), func(key pooltags.Key) bool { return key != pooltags.Enabled }) {
		return State{}, fmt.Errorf(
			"it is a sibling, which takes its settings from pool %s; set them there, or make it your own with "+
				"--remove-tag=%s",
			*parent,
			pooltags.Settings{SiblingOf: parent}.Tags(prefixOf(after.Tags))[0],
		)
	}
	// An explicit enabled:false or max:200 says more than the default does. These two do not.
	defaults := []string{pooltags.Prefix + "min:1", pooltags.Prefix + "scale-to-zero:false"}
	saysMore := func(tag string) bool { return !slices.Contains(defaults, respell(tag, pooltags.Prefix)) }
	if len(Missing(before.Tags, after.Tags)) == 0 && !slices.ContainsFunc(Missing(after.Tags, before.Tags), saysMore) {
		return before, nil
	}
	return after, nil
}

func invalid(err error) error {
	return fmt.Errorf(
		"its tags would be invalid: %w\nEach key has a flag of the same name, and --remove-tag removes a tag",
		err,
	)
}

func adopt(pool doks.Pool, r Request) (State, error) {
	if r.Set[pooltags.Enabled] == "false" || slices.Contains(r.Unset, pooltags.Enabled) {
		return State{}, errors.New("--adopt enables the pool; adopt it first, then disable it")
	}
	set := map[pooltags.Key]string{pooltags.Enabled: "true"}
	if pool.AutoScale {
		set[pooltags.Min] = strconv.Itoa(pool.MinNodes)
		set[pooltags.Max] = strconv.Itoa(pool.MaxNodes)
		if _, overridden := r.Set[pooltags.Min]; pool.MinNodes == 0 && !overridden {
			set[pooltags.ScaleToZero] = "true"
		}
	} else if !enabled(pool.Tags) {
		return State{}, errors.New(
			"DOKS's managed autoscaler does not scale it, so there are no limits to adopt; use --enabled --min N " +
				"--max N",
		)
	}
	maps.Copy(set, r.Set)
	r.Set = set
	pool.AutoScale = false
	return retag(pool, r)
}

func enabled(tags []string) bool {
	settings, _ := pooltags.Parse(tags)
	return settings.Enabled != nil && *settings.Enabled
}

func release(pool doks.Pool, r Request) (State, error) {
	limits, err := limitsToRelease(pool, r)
	if err != nil {
		return State{}, err
	}
	// DOKS would resize a pool that is outside its new limits.
	if limits != stateOf(pool).Managed && (pool.Count < limits.Min || pool.Count > limits.Max) {
		return State{}, fmt.Errorf(
			"its count of %d is outside the limits %d to %d, so DOKS could resize it; pass --min and --max that "+
				"include %d",
			pool.Count,
			limits.Min,
			limits.Max,
			pool.Count,
		)
	}
	return State{Managed: limits}, nil
}

// limitsToRelease takes each limit from the flags, else from the pool's present owner.
func limitsToRelease(pool doks.Pool, r Request) (Managed, error) {
	isLimit := func(key pooltags.Key) bool { return key == pooltags.Min || key == pooltags.Max }
	for _, key := range r.keys() {
		if !isLimit(key) {
			return Managed{}, fmt.Errorf("--release removes our tags, so --%s would have no effect; leave it out", key)
		}
	}
	tags := slices.DeleteFunc(stateOf(pool).Tags, func(tag string) bool {
		_, key, _ := pooltags.Split(tag)
		return !isLimit(key)
	})
	if pool.AutoScale {
		tags = pooltags.Settings{Min: &pool.MinNodes, Max: &pool.MaxNodes}.Tags(pooltags.Prefix)
	}
	// DOKS takes a min of 0 without a confirmation.
	settings, err := pooltags.Parse(append(r.edit(tags), pooltags.Prefix+"scale-to-zero:true"))
	if err != nil {
		return Managed{}, fmt.Errorf("its limits are invalid: %w\nPass --min and --max", err)
	}
	if _, err := pooltags.Parse(pool.Tags); settings.Max == nil && (err != nil || !enabled(pool.Tags)) {
		return Managed{}, errors.New("it has no max to hand back; pass --max")
	}
	least, most := settings.Limits()
	return Managed{On: true, Min: least, Max: most}, nil
}
