// Package why says why a pod is pending, and why a node stays. It only reads.
package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/suggest"
)

// Verdict is the stable name of an answer, or of one of its lines. A line may also have one of the provider's reasons.
type Verdict string

// Verdicts about both pods and nodes.
const (
	NotOurs      Verdict = "not_ours"
	NoAutoscaler Verdict = "no_autoscaler"
	Unhealthy    Verdict = "cluster_unhealthy"
	Unmodelled   Verdict = "unmodelled"
)

// Answer is the output of both commands. Scripts rely on its JSON names.
type Answer struct {
	Namespace string  `json:"namespace,omitempty"`
	Name      string  `json:"name"`
	Verdict   Verdict `json:"verdict"`
	Summary   string  `json:"summary"`
	Lines     []Line  `json:"lines"`
	// GoesAt is when a node that nothing keeps should be removed.
	GoesAt time.Time `json:"goesAt,omitzero"`
	// Caveats say what the answer cannot know.
	Caveats []string `json:"caveats"`
	// Fix holds shell commands that would help.
	Fix []string `json:"fix"`

	// summedUp is set if the lines would only repeat the summary.
	summedUp bool
	// Unsearched is set if there was no time to look for a move that takes the node.
	Unsearched bool `json:"-"`
}

// Line is what one pool or size means for a pod, or one thing that keeps a node.
type Line struct {
	Pool    string  `json:"pool,omitempty"`
	Size    string  `json:"size,omitempty"`
	Reason  Verdict `json:"reason"`
	Message string  `json:"message"`
	// Object names the workload, budget or node that keeps a node, as in "shop/web".
	Object string `json:"object,omitempty"`

	// gist is the message without the pool's own figures, if it has any.
	gist string
	// fix is the command that would help, and risk what it could cost.
	fix, risk string
}

// Folded returns the lines as text, with one for all the pools that give the same answer.
func (a Answer) Folded() (texts []string) {
	if a.summedUp {
		return nil
	}
	const mostNamed = 3
	gist := func(l Line) string { return cmp.Or(l.gist, l.Message) }
	for rest := slices.Clone(a.Lines); len(rest) > 0; {
		first := rest[0]
		rest = rest[1:]
		if first.Size == "" {
			if !strings.Contains(a.Summary, first.Message) {
				texts = append(texts, fmt.Sprintf("%s: %s", first.Reason, first.Message))
			}
			continue
		}
		pools := []string{fmt.Sprintf("%s (%s)", first.Pool, first.Size)}
		message := first.Message
		rest = slices.DeleteFunc(rest, func(l Line) bool {
			same := l.Reason == first.Reason && gist(l) == gist(first)
			if same {
				pools = append(pools, fmt.Sprintf("%s (%s)", l.Pool, l.Size))
				if l.Message != first.Message {
					message = gist(first)
				}
			}
			return same
		})
		if len(pools) > mostNamed {
			pools = append(pools[:mostNamed-1], fmt.Sprintf("and %d more", len(pools)-mostNamed+1))
		}
		texts = append(texts, strings.Join(pools, ", ")+": "+message)
	}
	return texts
}

// Question is a cluster, and how we were called.
type Question struct {
	*survey.Cluster
	advice.Invocation

	// reasons holds the daemon's for the nodes that are asked about, where moves decide.
	reasons map[string]disruption.Reason
	// hurried, unless it is nil, reports whether the time for searches is over.
	hurried func() bool
}

func (a *Answer) decide(verdict Verdict, summary, fix string) {
	a.Verdict = verdict
	a.Summary = summary
	if fix != "" {
		a.Fix = append(a.Fix, fix)
	}
}

// whyOnHold says why the autoscaler does nothing at all, if it does not.
func (q Question) whyOnHold() (Line, bool) {
	daemon := q.Pools.Daemon
	if daemon.Autoscaler != nil && daemon.Autoscaler.Unhealthy {
		return Line{
			Reason:  Unhealthy,
			Message: "the autoscaler has stopped scaling, as too many nodes are unready",
			fix:     q.Kubectl("get", "nodes"),
		}, true
	}
	return Line{
		Reason:  NoAutoscaler,
		Message: "no autoscaler is running for the opted-in pools",
		fix:     q.Self("doctor"),
	}, daemon.Stopped
}

func notFound(what, name string, names []string) error {
	if len(names) == 0 {
		return fmt.Errorf("there is no %s %q, nor any other", what, name)
	}
	for _, full := range names {
		// A Deployment's name stands for its pods.
		if strings.HasPrefix(full, name+"-") {
			return fmt.Errorf("there is no %s %q; did you mean %s?", what, name, full)
		}
	}
	return fmt.Errorf("there is no %s %q; did you mean %s?", what, name, suggest.Nearest(name, names))
}
