package survey

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/deployments"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/stored"
	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/pause"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
	"github.com/doks-autoscaler/doks-autoscaler/internal/status"
)

// Daemon is what the running autoscaler and our daemon say.
type Daemon struct {
	// Document and Autoscaler are nil if they are missing, or were left by a process that has stopped.
	Document   *status.Document
	Autoscaler *status.Autoscaler
	// Pause is that of the command `pause` while it is in force, whether or not the daemon runs.
	Pause *pause.Pause
	// Stopped is set if no autoscaler is seen to loop over our pools, where one would be seen.
	Stopped bool
	// LastLoop is when an autoscaler that has stopped last wrote its status, if that is still there.
	LastLoop time.Time
	// AutoscalerErr is why the autoscaler's status could not be looked for everywhere.
	AutoscalerErr error
	// Unknown says why there is no Document.
	Unknown string
	// Damaged is set if that is because its ConfigMap cannot be used, and Missing if there is none.
	Damaged, Missing bool
}

// Summary says where the pauses come from, or that they cannot be known.
func (d Daemon) Summary(now time.Time) string {
	if d.Document == nil {
		return "Restrictions that only the daemon knows of, such as a sold-out size, cannot be shown: " + d.Unknown +
			"."
	}
	summary := fmt.Sprintf(
		"The daemon's status last changed %s ago",
		duration.HumanDuration(max(now.Sub(d.Document.ChangedAt), 0)),
	)
	if d.Autoscaler == nil {
		return summary + ". The autoscaler's status ConfigMap cannot be read, so it is not known whether the daemon " +
			"still runs. Run doks-autoscaler doctor to check."
	}
	return summary + "."
}

// Age is the time since a moment, for people.
func Age(since time.Time) string { return duration.HumanDuration(max(time.Since(since), 0)) }

func (s *Session) readDocument(ctx context.Context) Daemon {
	if !s.kubeIsMeant() {
		return Daemon{Unknown: passKubeconfig}
	}
	ctx, cancel := context.WithTimeout(ctx, briefTimeout)
	defer cancel()
	document, err := status.Find(ctx, s.conn.Client, s.homeNamespace(), s.DOKS.ID)
	switch {
	case errors.Is(err, status.ErrDamaged):
		return Daemon{Unknown: err.Error(), Damaged: true}
	case err != nil:
		return Daemon{Unknown: "ConfigMap " + status.Name + " cannot be read"}
	case document == nil:
		return Daemon{Unknown: "no daemon has published a status", Missing: true}
	}
	return Daemon{Document: document}
}

// homeNamespace is where we most likely run, whichever namespace -n names.
func (s *Session) homeNamespace() string {
	return cmp.Or(s.ownNamespace, os.Getenv("POD_NAMESPACE"), s.conn.Namespace)
}

// checkAlive drops a document that has outlived its autoscaler.
func (s *Session) checkAlive(ctx context.Context, d *Daemon, groups []nodepools.PoolStatus) {
	if !s.kubeIsMeant() {
		return
	}
	var ids, flags []string
	for _, g := range groups {
		if g.Owner == nodepools.OwnerThis {
			ids = append(ids, g.GroupID)
		}
	}
	if d.Document != nil {
		flags = d.Document.Flags
	}
	ctx, cancel := context.WithTimeout(ctx, briefTimeout)
	defer cancel()
	a, err := status.FindAutoscaler(ctx, s.conn.Client, s.homeNamespace(), ids)
	longest := time.Minute + drain.ParseFlags(flags).Loops(3)
	switch {
	case a != nil && time.Since(a.LoopedAt) < longest:
		d.Autoscaler = a
	case a != nil:
		*d = Daemon{
			Stopped:  true,
			LastLoop: a.LoopedAt,
			Unknown:  "the autoscaler's last loop was at " + a.LoopedAt.UTC().Format(time.RFC3339),
		}
	case err == nil && d.Document != nil && time.Since(d.Document.ChangedAt) > longest && s.isUninstalled(ctx):
		*d = Daemon{Stopped: true, Unknown: "its status was left by an installation that is gone"}
	default:
		d.Stopped = err == nil && d.Document == nil
		d.AutoscalerErr = err
	}
}

// isUninstalled reports whether it is certain that no Deployment runs us or may be calling us.
func (s *Session) isUninstalled(ctx context.Context) bool {
	all, err := deployments.Find(ctx, s.conn.Client)
	return err == nil && !slices.ContainsFunc(all, deployments.Autoscaler.MayRunUs)
}

// merge adds what only the daemon knows to a fresh reading of a group.
func (d Daemon) merge(s nodepools.PoolStatus) nodepools.PoolStatus {
	if d.Document == nil || s.Owner != nodepools.OwnerThis {
		return s
	}
	g := d.Document.Groups[s.GroupID]
	fresh := len(s.Notes)
	if g.Target == s.Target {
		// To a fresh reading, an order without a node is new.
		late := min(max(g.Overdue-s.Failed, 0), s.Pending)
		s.Failed += late
		s.Pending -= late
		s.Young -= late
		s.OrderedAt = cmp.Or(g.OrderedAt, s.OrderedAt)
	}
	for _, r := range g.Reasons {
		// The others follow from what has just been read.
		if over := !r.Until.IsZero() && time.Now().After(r.Until); r.Remembered && !over && !state.Has(s, r.Reason) {
			s.Notes = append(slices.Clip(s.Notes), r.Note())
		}
	}
	if len(s.Notes) > fresh {
		s.Max = max(min(s.Max, g.Max), min(s.Max, s.Target))
		s.Min = min(max(s.Min, g.Min), s.Max)
	}
	return s
}

// daemonState tells our own provider what a listing does not: which orders the daemon has given up, and which renamed
// siblings are ours.
type daemonState struct{ session *Session }

func (o daemonState) Load(context.Context) ([]byte, error) {
	state := stored.Document{Open: map[string]stored.Open{}}
	if d := o.session.daemon.Document; d != nil {
		for id, g := range d.Groups {
			if g.Open > 0 {
				state.Open[id] = stored.Open{Count: g.Target + g.Open, Orders: g.Open}
			}
		}
		state.Siblings = d.Siblings
	}
	return json.Marshal(state)
}

func (daemonState) Save(context.Context, []byte) error { return errors.ErrUnsupported }

// History reads what a daemon or a dry run has recorded. It comes after [Session.Pools].
func (s *Session) History(ctx context.Context) history.Found {
	return history.Find(ctx, s.conn.Client, s.homeNamespace(), s.DOKS.ID)
}
