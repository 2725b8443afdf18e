package sim

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The autoscaler's defaults for its election.
const (
	leaseName     = "cluster-autoscaler"
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
)

// Leader returns the replica whose autoscaler leads, or nil.
func (w *World) Leader() *Process {
	defer w.lock()()
	return w.leader()
}

func (w *World) leader() *Process {
	for _, p := range w.processes {
		if p.campaigning && p.Alive() && !p.renewedAt.IsZero() {
			return p
		}
	}
	return nil
}

// syncLease is one round of every autoscaler's election.
func (w *World) syncLease() {
	for _, p := range w.processes {
		switch leads := !p.renewedAt.IsZero(); {
		case !p.campaigning || !p.Alive():
		case p.reachesKubernetes() && w.takeLease(p.Hostname):
			if !leads {
				w.note("%s leads", p.Hostname)
				close(p.elected)
			}
			p.renewedAt = time.Now()
		case leads && time.Since(p.renewedAt) >= renewDeadline:
			w.note("%s has lost the Lease, and exits", p.Hostname)
			p.campaigning = false
			p.terminate()
		}
	}
}

// takeLease acquires or renews the Lease, unless another holds it.
func (w *World) takeLease(identity string) bool {
	now := new(metav1.NewMicroTime(time.Now().Truncate(time.Microsecond)))
	lease := w.leases.get(Namespace, leaseName)
	if lease == nil {
		w.leases.put(&coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: leaseName},
			Spec: coordinationv1.LeaseSpec{
				HolderIdentity:       &identity,
				LeaseDurationSeconds: new(int32(leaseDuration.Seconds())),
				LeaseTransitions:     new(int32(0)),
				AcquireTime:          now,
				RenewTime:            now,
			},
		})
		return true
	}
	holds := *lease.Spec.HolderIdentity == identity
	if !holds && time.Since(lease.Spec.RenewTime.Time) < leaseDuration {
		return false
	}
	w.leases.edit(lease, func(lease *coordinationv1.Lease) {
		lease.Spec.RenewTime = now
		if !holds {
			lease.Spec.HolderIdentity = &identity
			lease.Spec.AcquireTime = now
			*lease.Spec.LeaseTransitions++
		}
	})
	return true
}

// judgeLeadership demands that only the Lease's holder disrupts anything.
func (w *World) judgeLeadership(p *Process, sent time.Time, what string) {
	if p.renewedAt.IsZero() || sent.Sub(p.renewedAt) > leaseDuration {
		w.violate("one leader", "%s %s without the Lease", p.Hostname, what)
	}
}
