package probe

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// tag begins with "k8s", which is documented as reserved. No autoscaler takes a pool for it.
const tag = pooltags.Prefix + "enabled:false"

func (p *Probe) create(ctx context.Context) error {
	start := time.Now()
	refusal := p.createPool(ctx, p.spec(tag))
	if kind := doks.KindOf(refusal); kind == doks.Refused || kind == doks.Forbidden {
		if err := p.createPool(ctx, p.spec()); err != nil {
			return err
		}
	} else if refusal != nil {
		return refusal
	}
	if err := p.timeReads(ctx, func(doks.Pool) bool { return true }); err != nil {
		return err
	}
	pool, err := p.settled(ctx)
	p.boot = time.Since(start)
	if err == nil {
		p.judgeTags(TagsAtCreation, pool, refusal)
	}
	return err
}

func (p *Probe) judgeTags(guess Guess, pool doks.Pool, refusal error) {
	const alias = "; use the prefix " + pooltags.AliasPrefix
	switch {
	case doks.KindOf(refusal) == doks.Forbidden:
		p.cannotTell(guess, "the token may not write the tag; give it the scope tag:create")
	case refusal != nil:
		p.saw(guess, Covered, "refused", "a tag that begins with k8s is refused"+alias)
	case doks.TagsHidden(p.DOKS.Pools):
		p.cannotTell(guess, "the token lacks the scope tag:read")
	case slices.Contains(pool.Tags, tag):
		p.saw(guess, Covered, "kept", "a tag that begins with k8s is kept")
	default:
		p.saw(guess, Covered, "dropped", "a tag that begins with k8s is dropped without an error"+alias)
	}
}

// edit changes a label with the tags, so that reads show whether they are of before or after.
func (p *Probe) edit(ctx context.Context, mark string, tags ...string) (doks.Pool, error) {
	spec := p.spec(tags...)
	spec.Labels = map[string]string{taintKey: mark}
	if err := p.API.SetTraits(ctx, p.DOKS.ID, p.created[0], spec); err != nil {
		return doks.Pool{}, err
	}
	shows := func(pool doks.Pool) bool { return pool.Labels[taintKey] == mark }
	if err := p.timeReads(ctx, shows); err != nil {
		return doks.Pool{}, err
	}
	return p.await(ctx, shows)
}

func (p *Probe) editTags(ctx context.Context) error {
	pool, err := p.edit(ctx, "tagged", tag)
	if kind := doks.KindOf(err); err != nil && kind != doks.Refused && kind != doks.Forbidden {
		return err
	}
	p.judgeTags(TagsOnUpdate, pool, err)
	hadTag := slices.Contains(pool.Tags, tag)
	pool, err = p.edit(ctx, "untagged")
	switch {
	case err != nil:
		return err
	case !hadTag:
		p.cannotTell(EmptyTags, "the pool had no tag to clear")
	case slices.Contains(pool.Tags, tag):
		p.saw(EmptyTags, Covered, "ignored", "an empty list leaves the tags alone")
	default:
		p.saw(EmptyTags, Covered, "clears", "an empty list clears the tags")
	}

	seen := fmt.Sprintf(
		"reads trailed a write by at least %s, and we allow for %s",
		p.lag.Round(time.Millisecond),
		doks.MaxLag,
	)
	switch {
	case p.lag == 0:
		p.saw(ReadLag, Covered, "none_seen", "every read showed the write before it")
	case p.lag < doks.MaxLag:
		p.saw(ReadLag, Covered, "trails", seen)
	default:
		p.saw(ReadLag, Uncovered, "trails_too_far", seen+"; please report this")
	}
	return nil
}
