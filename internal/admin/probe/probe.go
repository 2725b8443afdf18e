// Package probe tries our guesses about DigitalOcean's API on a scratch pool.
package probe

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/suggest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/version"
)

// MostNodes is how many the scratch pool has at most.
const MostNodes = 4

// Report is fit for a public issue: it holds no token, id or name, and no words of the API's.
type Report struct {
	Version    string    `json:"version"`
	Kubernetes string    `json:"kubernetes"`
	Size       string    `json:"size"`
	Findings   []Finding `json:"findings"`
}

// Finding is what was seen of one guess.
type Finding struct {
	Guess   Guess    `json:"guess"`
	Reading string   `json:"reading"`
	Message string   `json:"message"`
	Covered Coverage `json:"covered"`
}

// Coverage says whether our rules are safe under a reading.
type Coverage string

// The coverages. Unknown goes with a guess that the probe could not settle.
const (
	Covered   Coverage = "yes"
	Uncovered Coverage = "no"
	Unknown   Coverage = "unknown"
)

// Guess names something that DigitalOcean does not document.
type Guess string

// The guesses.
const (
	CancelUnlisted     Guess = "lower_count_with_unlisted_order"
	CancelListed       Guess = "lower_count_with_listed_order"
	ReadLag            Guess = "read_lag"
	CountWhileDeleting Guess = "count_while_deleting"
	RepeatedDelete     Guess = "repeated_delete"
	ProvisioningDelete Guess = "delete_while_provisioning"
	TagsAtCreation     Guess = "tags_at_creation"
	TagsOnUpdate       Guess = "tags_on_update"
	EmptyTags          Guess = "empty_tags"
	RepeatedName       Guess = "repeated_name"
	CountZero          Guess = "count_zero"
	TemplateEndpoint   Guess = "template_endpoint"
	TemplateAgainst    Guess = "template_against_node"
)

// Guesses returns them in the order of the report.
func Guesses() []Guess {
	return []Guess{
		CancelUnlisted, CancelListed, ReadLag, CountWhileDeleting, RepeatedDelete, ProvisioningDelete,
		TagsAtCreation, TagsOnUpdate, EmptyTags, RepeatedName, CountZero, TemplateEndpoint, TemplateAgainst,
	}
}

// Probe is one run.
type Probe struct {
	*survey.Session
	Size doks.Size
	// Progress gets a line for each step.
	Progress func(string)

	name string
	// created holds the ids of our pools. The first is the scratch pool.
	created []string
	// inDoubt is set if a creation may have worked, though no reply says so.
	inDoubt  bool
	findings map[Guess]Finding
	// lag is the longest that a read was seen to trail, and boot how long the first node took.
	lag, boot time.Duration
}

// New picks the size, and checks that the cluster is at rest. The session must be open.
func New(ctx context.Context, session *survey.Session, slug string) (*Probe, error) {
	if state := session.DOKS.State; state != "running" {
		return nil, fmt.Errorf("the cluster is in the state %q; try again once it is running", state)
	}
	sizes, err := session.API.Sizes(ctx)
	if err != nil {
		return nil, err
	}
	offers, err := session.Offers(ctx)
	if err != nil {
		return nil, err
	}
	sizes = slices.DeleteFunc(sizes, func(s doks.Size) bool { return !offers[s.Slug] || s.PriceHourly == 0 })
	slices.SortFunc(sizes, func(a, b doks.Size) int {
		return cmp.Or(cmp.Compare(a.PriceHourly, b.PriceHourly), cmp.Compare(a.Slug, b.Slug))
	})
	var slugs []string
	for _, size := range sizes {
		if slug == "" || size.Slug == slug {
			return &Probe{
				Session:  session,
				Size:     size,
				name:     namePrefix + strings.ToLower(rand.Text()[:6]),
				findings: map[Guess]Finding{},
			}, nil
		}
		slugs = append(slugs, size.Slug)
	}
	if len(slugs) == 0 {
		return nil, errors.New("DOKS offers no size in the cluster's region now; try again later")
	}
	return nil, fmt.Errorf(
		"--size: DOKS offers no size %q in the cluster's region; did you mean %s?",
		slug,
		suggest.Nearest(slug, slugs),
	)
}

// Run removes its pools however it ends. The report holds what was seen until then.
func (p *Probe) Run(ctx context.Context) (Report, error) {
	var err error
	for _, step := range []struct {
		what string
		run  func(context.Context) error
	}{
		{"Creating the scratch pool " + p.name + ", and waiting for its node", p.create},
		{"Lowering the count while a node is on order", p.cancelOrders},
		{"Changing tags, and timing the reads that follow", p.editTags},
		{"Comparing the template with the node", p.compareTemplate},
		{"Adding nodes, and deleting them", p.deleteNodes},
		{"Setting the count to 0", p.empty},
		{"Repeating the pool's name", p.repeatName},
	} {
		p.Progress(step.what)
		if err = step.run(ctx); err != nil {
			err = fmt.Errorf("the probe stopped early: %w", cmp.Or(ctx.Err(), err))
			break
		}
	}
	p.Progress("Removing the scratch pool")
	err = errors.Join(err, p.cleanUp(context.WithoutCancel(ctx)))

	report := Report{Version: version.String(), Kubernetes: p.DOKS.Version, Size: p.Size.Slug}
	for _, guess := range Guesses() {
		if _, seen := p.findings[guess]; !seen {
			p.cannotTell(guess, "the probe stopped before it")
		}
		report.Findings = append(report.Findings, p.findings[guess])
	}
	return report, err
}

func (p *Probe) saw(guess Guess, covered Coverage, reading, message string) {
	p.findings[guess] = Finding{Guess: guess, Reading: reading, Message: message, Covered: covered}
}

func (p *Probe) cannotTell(guess Guess, why string) {
	p.saw(guess, Unknown, "unknown", "could not tell: "+why)
}
