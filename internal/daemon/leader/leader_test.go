package leader_test

import (
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/leader"
)

// lease is what Kubernetes answers. Its holder renews it all the time, unless renewedAt is set.
type lease struct {
	holder    string
	renewedAt time.Time
	err       error
}

type fixture struct {
	*testing.T
	*leader.Election
	mu    sync.Mutex
	lease lease
}

func simulate(t *testing.T, local bool, first lease, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, lease: first}
		client := fake.NewSimpleClientset()
		client.PrependReactor("get", "leases", f.answer)
		f.Election = &leader.Election{
			Leases:   client.CoordinationV1().Leases("ours"),
			Hostname: "us",
			Local:    local,
			Silence:  90 * time.Second,
			Calling:  func() bool { return false },
		}
		go f.Election.Run(t.Context())
		synctest.Wait()
		test(f)
	})
}

func (f *fixture) answer(k8stesting.Action) (bool, runtime.Object, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	renewedAt := f.lease.renewedAt
	if renewedAt.IsZero() {
		renewedAt = time.Now()
	}
	return true, &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{
		HolderIdentity:       new(f.lease.holder),
		LeaseDurationSeconds: new(int32(15)),
		RenewTime:            &metav1.MicroTime{Time: renewedAt},
	}}, f.lease.err
}

func (f *fixture) set(l lease) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lease = l
}

// loop runs some loops, and returns for how many seconds of them we led.
func (f *fixture) loop(loops, secondsEach int) (led int) {
	for range loops {
		f.Looped()
		for range secondsEach {
			time.Sleep(time.Second)
			synctest.Wait()
			if f.Leading() {
				led++
			}
		}
	}
	return led
}

func TestWhoLeads(t *testing.T) {
	leases := coordinationv1.Resource("leases")
	longAgo := time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		local bool
		lease lease
		// minutes is for how many of five loops we lead, which are a minute apart.
		minutes int
	}{
		"the holder":                        {true, lease{holder: "us"}, 5},
		"a standby":                         {true, lease{holder: "them"}, 0},
		"a holder that no longer renews":    {true, lease{holder: "us", renewedAt: longAgo}, 0},
		"a Lease that was given up":         {true, lease{}, 0},
		"a Lease that has never been read":  {true, lease{err: errors.New("timeout")}, 0},
		"no Lease":                          {true, lease{err: apierrors.NewNotFound(leases, "")}, 5},
		"no right to read it":               {true, lease{err: apierrors.NewForbidden(leases, "", nil)}, 5},
		"the holder's sidecar":              {false, lease{holder: "us"}, 5},
		"an autoscaler in another pod":      {false, lease{holder: "them"}, 3},
		"one that has left its Lease there": {false, lease{holder: "us", renewedAt: longAgo}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, c.local, c.lease, func(f *fixture) {
				assert.False(f, f.Leading(), "nothing has called")
				assert.Equal(f, 60*c.minutes, f.loop(5, 60))
				time.Sleep(30 * time.Second)
				assert.False(f, f.Active(), "the loop has stopped")
			})
		})
	}
}

func TestStrayCallsMakeNoLeader(t *testing.T) {
	simulate(t, false, lease{holder: "them"}, func(f *fixture) {
		assert.Zero(f, f.loop(1, 1000)+f.loop(1, 100)+f.loop(1, 1000)+f.loop(5, 1))
		assert.False(f, f.Active())
	})
}

func TestASlowAutoscalerInAnotherPodLeads(t *testing.T) {
	simulate(t, false, lease{holder: "them"}, func(f *fixture) {
		f.Calling = func() bool { return true }
		f.loop(4, 300)
		assert.Equal(f, 600, f.loop(2, 300))
	})
}

func TestLeadershipEndsBeforeAnotherCanBegin(t *testing.T) {
	for name, c := range map[string]struct {
		next   func() lease
		within time.Duration
		active bool
	}{
		"another holder": {func() lease { return lease{holder: "them"} }, 2 * time.Second, false},
		"no more renewals": {func() lease { return lease{holder: "us", renewedAt: time.Now()} }, 12 * time.Second,
			false},
		"no more good read": {func() lease { return lease{err: errors.New("timeout")} }, 12 * time.Second, true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, false, lease{holder: "us"}, func(f *fixture) {
				f.loop(20, 10)
				require.NoError(f, f.Confirm(f.Context()))
				f.set(c.next())
				time.Sleep(c.within)
				synctest.Wait()
				assert.False(f, f.Leading())
				assert.Equal(f, c.active, f.Active())
				require.Error(f, f.Confirm(f.Context()))
			})
		})
	}
}

func TestConfirmDoesNotWaitForThePoll(t *testing.T) {
	simulate(t, true, lease{holder: "us"}, func(f *fixture) {
		f.loop(1, 1)
		f.set(lease{holder: "them"})
		assert.True(f, f.Leading())
		require.ErrorContains(f, f.Confirm(f.Context()), "does not hold the Lease")
		assert.False(f, f.Leading())
	})
}
