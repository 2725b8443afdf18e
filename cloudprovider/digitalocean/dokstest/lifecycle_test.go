package dokstest_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
)

func TestLifeCycle(t *testing.T) {
	scenario(t, "from order to removal", func(t *testing.T, f *fixture) {
		f.SetTimings(dokstest.Timings{
			Listed:  time.Minute,
			Droplet: 2 * time.Minute,
			Running: 3 * time.Minute,
			Gone:    2 * time.Minute,
		})
		assert.Contains(t, f.setCount(4).body, `"count":4`)
		assert.Equal(t, "4: running running running", f.shown())
		time.Sleep(time.Minute)
		assert.Equal(t, "4: running running running provisioning", f.shown())
		assert.Empty(t, f.read().Nodes[3].Name)
		assert.Zero(t, f.Outcomes().Bought)
		time.Sleep(time.Minute)
		assert.Equal(t, "104", f.read().Nodes[3].DropletID)
		time.Sleep(time.Minute)
		assert.Equal(t, http.StatusAccepted, f.deleteNode(0, "").status)
		assert.Equal(t, "3: draining running running running", f.shown())
		time.Sleep(time.Minute)
		assert.Equal(t, "3: deleting running running running", f.shown())
		time.Sleep(time.Minute)
		assert.Equal(t, "3: running running running", f.shown())
		assert.Equal(
			t,
			dokstest.Outcomes{Ordered: dokstest.Tally{API: 1}, Bought: dokstest.Tally{API: 1}, Deleted: 1},
			f.Outcomes(),
		)
	})
	for stall, want := range map[dokstest.Stall]struct {
		shown  string
		bought int
	}{
		dokstest.NeverListed:       {"5: running running running running", 1},
		dokstest.StuckProvisioning: {"5: running running running provisioning running", 1},
		dokstest.StuckWithDroplet:  {"5: running running running provisioning running", 2},
	} {
		scenario(t, fmt.Sprint("stall ", stall), func(t *testing.T, f *fixture) {
			f.pool.Stall(1, stall)
			f.setCount(5)
			time.Sleep(time.Hour)
			assert.Equal(t, want.shown, f.shown())
			assert.Equal(t, want.bought, f.pool.Outcomes().Bought.API)
			f.pool.Unstall()
			time.Sleep(time.Hour)
			assert.Len(t, f.pool.State().In(dokstest.Running), 5)
			assert.Equal(t, 2, f.pool.Outcomes().Bought.API)
		})
	}
	scenario(t, "a deleted pool lingers", func(t *testing.T, f *fixture) {
		assert.Equal(t, http.StatusNoContent, f.send(http.MethodDelete, f.poolPath(), "").status)
		assert.Equal(t, "0: draining draining draining", f.shown())
		assert.Equal(t, http.StatusUnprocessableEntity, f.setCount(1).status)
		time.Sleep(time.Minute)
		assert.Equal(t, http.StatusNotFound, f.get(f.poolPath()).status)
		assert.Empty(t, f.Pools())
		assert.Equal(t, dokstest.Tally{API: 3}, f.Outcomes().Lost)
	})
	scenario(t, "outside actions cost no request", func(t *testing.T, f *fixture) {
		f.pool.Resize(2)
		id := f.pool.State().In(dokstest.Running)[0].ID
		assert.True(t, f.pool.DeleteNode(id))
		assert.False(t, f.pool.DeleteNode(id))
		f.pool.Resize(2)
		time.Sleep(time.Hour)
		one := dokstest.Tally{Outside: 1}
		assert.Equal(t, dokstest.Outcomes{Ordered: one, Bought: one, Lost: dokstest.Tally{Outside: 2}}, f.Outcomes())
		assert.Zero(t, f.RequestCount())
	})
	scenario(t, "ids repeat", func(t *testing.T, f *fixture) {
		assert.Equal(t, newFixture(t).pool.State(), f.pool.State())
	})
}

func TestLoweredCount(t *testing.T) {
	for victim, want := range map[dokstest.Victim]string{
		dokstest.VictimRunning:    "4: draining running running provisioning running",
		dokstest.VictimUnfinished: "4: running running running deleting running",
		dokstest.VictimNewest:     "4: running running running provisioning draining",
	} {
		scenario(t, fmt.Sprint("victim ", victim), func(t *testing.T, f *fixture) {
			f.SetBehavior(dokstest.Behavior{Victim: victim})
			f.pool.Stall(1, dokstest.NeverListed)
			f.setCount(4)
			f.pool.Stall(1, dokstest.StuckProvisioning)
			f.setCount(6)
			time.Sleep(time.Hour)

			f.setCount(5)
			assert.Equal(
				t,
				"5: running running running provisioning running",
				f.shown(),
				"the unlisted slot goes first",
			)
			f.setCount(4)
			assert.Equal(t, want, f.shown())
			lost := len(f.pool.State().In(dokstest.Draining))
			assert.Equal(t, lost, f.Outcomes().Lost.API)
			assert.Equal(t, lost, f.Writes()[3].Lost)
		})
	}
}

func TestDeleteNode(t *testing.T) {
	scenario(t, "count drops on removal", func(t *testing.T, f *fixture) {
		f.SetBehavior(dokstest.Behavior{CountDropsOnRemoval: true})
		f.deleteNode(0, "?skip_drain=1")
		assert.Equal(t, "3: deleting running running", f.shown())
		assert.Equal(t, 2, f.pool.State().Target)
		f.setCount(4)
		assert.Equal(t, "4: deleting running running provisioning", f.shown())
		f.deleteNode(1, "?replace=1")
		assert.Equal(t, "4: deleting draining running provisioning provisioning", f.shown())
		time.Sleep(time.Hour)
		assert.Equal(t, "3: running running running", f.shown())
		assert.Equal(t, dokstest.Tally{API: 1, Replacement: 1}, f.Outcomes().Bought)
		assert.Zero(t, f.Outcomes().Lost)
	})
	scenario(t, "correcting a count that has yet to drop loses a node", func(t *testing.T, f *fixture) {
		f.SetBehavior(dokstest.Behavior{CountDropsOnRemoval: true})
		f.deleteNode(0, "")
		f.setCount(2)
		assert.Equal(t, "2: draining draining running", f.shown())
		f.pool.Resize(0)
		assert.Equal(t, "0: draining draining draining", f.shown())
	})
	for repeat, want := range map[dokstest.RepeatDelete]struct{ status, count int }{
		dokstest.RepeatAccepted: {202, 2}, dokstest.RepeatNotFound: {404, 2}, dokstest.RepeatRefused: {422, 2},
		dokstest.RepeatDecrements: {202, 1},
	} {
		scenario(t, fmt.Sprint("repeat ", repeat), func(t *testing.T, f *fixture) {
			f.SetBehavior(dokstest.Behavior{RepeatDelete: repeat})
			f.deleteNode(0, "")
			assert.Equal(t, want.status, f.deleteNode(0, "").status)
			assert.Equal(t, want.count, f.read().Count)
			assert.Equal(t, 2-want.count, f.Outcomes().Lost.API)
		})
	}
	scenario(t, "provisioning", func(t *testing.T, f *fixture) {
		f.setCount(4)
		f.SetBehavior(dokstest.Behavior{ProvisioningDeleteStatus: 422})
		assert.Equal(t, 422, f.deleteNode(3, "").status)
		f.SetBehavior(dokstest.Behavior{})
		assert.Equal(t, 202, f.deleteNode(3, "").status)
		time.Sleep(time.Hour)
		assert.Zero(t, f.Outcomes().Bought)
	})
	scenario(t, "by Droplet id", func(t *testing.T, f *fixture) {
		assert.Equal(t, 404, f.send(http.MethodDelete, f.poolPath()+"/nodes/101", "").status)
	})
}

func TestEmptyingAPool(t *testing.T) {
	for name, c := range map[string]struct {
		behavior    dokstest.Behavior
		other       dokstest.PoolSpec
		put, delete int
	}{
		"refused": {put: 422, delete: 202},
		"refused as 500": {behavior: dokstest.Behavior{LastPoolStatus: 500, LastPoolGuardsDelete: true}, put: 500,
			delete: 500},
		"allowed": {behavior: dokstest.Behavior{LastPoolStatus: 202}, put: 202, delete: 202},
		"beside fixed": {behavior: dokstest.Behavior{LastPoolGuardsDelete: true},
			other: dokstest.PoolSpec{Count: 1}, put: 202, delete: 202},
		"beside autoscaled": {other: dokstest.PoolSpec{Count: 1, AutoScale: true}, put: 422, delete: 202},
		"beside empty GPU":  {other: dokstest.PoolSpec{Size: "gpu-h100x1-80gb"}, put: 202, delete: 202},
	} {
		scenario(t, name, func(t *testing.T, f *fixture) {
			f.SetBehavior(c.behavior)
			f.SetTimings(dokstest.Timings{})
			f.AddPool(c.other)
			assert.Equal(t, c.put, f.setCount(0).status)
			f.pool.Resize(1)
			assert.Equal(t, c.delete, f.deleteNode(0, "").status)
		})
	}
}

func TestUpgrade(t *testing.T) {
	for unlisted, want := range map[bool]int{false: 5, true: 3} {
		scenario(t, fmt.Sprint("surge unlisted ", unlisted), func(t *testing.T, f *fixture) {
			f.SetBehavior(dokstest.Behavior{SurgeUnlisted: unlisted, UpgradeRefusesWrites: true})
			f.StartUpgrade(2)
			time.Sleep(time.Hour)
			assert.Contains(t, f.get(clusterPath).body, `"state":"upgrading"`)
			assert.Len(t, f.read().Nodes, want)
			assert.Equal(t, 422, f.setCount(4).status)
			f.FinishUpgrade()
			assert.Equal(t, "3: draining draining running running running", f.shown())
			assert.Equal(t, dokstest.Tally{Outside: 2}, f.Outcomes().Lost)
		})
	}
	scenario(t, "deleting a surge node shrinks the pool", func(t *testing.T, f *fixture) {
		f.StartUpgrade(1)
		require.Equal(t, 202, f.deleteNode(3, "").status)
		f.FinishUpgrade()
		time.Sleep(time.Hour)
		assert.Equal(t, "2: running running", f.shown())
	})
}
