package ledger_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// pool lists a running node for each lower-case word, and a deleting one for each upper-case word.
func pool(count int, nodes string) doks.Pool {
	p := doks.Pool{Count: count}
	for word := range strings.FieldsSeq(nodes) {
		n := doks.Node{ID: strings.ToLower(word), DropletID: strings.ToLower(word), State: doks.Running}
		if n.ID != word {
			n.State = doks.Deleting
		}
		p.Nodes = append(p.Nodes, n)
	}
	return p
}

func TestTargetAtFirstSight(t *testing.T) {
	for _, c := range []struct {
		pool              doks.Pool
		target, instances int
	}{
		{pool(2, "a b C"), 2, 3},
		{pool(3, "a b C"), 2, 3},
		{pool(3, "a b d C"), 3, 4},
		{pool(2, "a b c"), 2, 3},
		{pool(4, "a a b"), 4, 4},
	} {
		l := ledger.New("p")
		l.Observe(c.pool, time.Now())
		assert.Equal(t, [2]int{c.target, c.instances}, [2]int{l.Target(), len(l.Instances())}, c.pool)
	}
}

func TestOurDeleteOutlastsAListThatLags(t *testing.T) {
	l := ledger.New("p")
	now := time.Now()
	l.Observe(pool(3, "a b c"), now)
	l.Deleted("c", now)
	for _, read := range []doks.Pool{pool(3, "a b c"), pool(2, "a b c"), pool(2, "a b C")} {
		l.Observe(read, now.Add(time.Minute))
		assert.Equal(t, 2, l.Target())
		assert.True(t, l.Left("c"))
	}
	l.Observe(pool(3, "a b c"), now.Add(5*time.Minute))
	assert.Equal(t, 3, l.Target(), "the delete never happened")
}

func TestOnlyOrdersThatWePlacedAreKnownToHideNoNode(t *testing.T) {
	for ordered, want := range map[int]bool{0: false, 2: true} {
		l := ledger.New("p")
		now := time.Now()
		l.Observe(pool(2-ordered, ""), now)
		l.Ordered(ordered, now)
		l.SetOpen(2, now)
		abandoned, _ := l.Abandoned(now)
		assert.False(t, abandoned, "a read may not show its nodes yet")
		abandoned, placed := l.Abandoned(now.Add(doks.MaxLag))
		assert.Equal(t, [2]bool{true, want}, [2]bool{abandoned, placed})
	}
}

func TestUnknownStateIsProtectedOnceThereIsADroplet(t *testing.T) {
	l := ledger.New("p")
	l.Observe(
		doks.Pool{
			Count: 2,
			Nodes: []doks.Node{{ID: "a", DropletID: "1", State: "resting"}, {ID: "b", State: "resting"}},
		},
		time.Now(),
	)
	assert.Equal(t, [2]int{1, 1}, [2]int{l.In(ledger.Running), l.In(ledger.Pending)})
}

func TestANewNodeFillsAnAwaitedOrderBeforeAnOpenOne(t *testing.T) {
	l := ledger.New("p")
	now := time.Now()
	l.Observe(pool(2, ""), now)
	l.GiveUp(l.Instances()[0].ID)
	a := doks.Node{ID: "a", State: doks.Provisioning}
	b := doks.Node{ID: "b", State: doks.Provisioning}
	l.Observe(doks.Pool{Count: 2, Nodes: []doks.Node{a}}, now)
	l.Observe(doks.Pool{Count: 2, Nodes: []doks.Node{a, b}}, now)
	assert.Equal(t, [2]bool{false, true}, [2]bool{l.Instances()[0].Unwanted(), l.Instances()[1].Unwanted()})
	assert.Equal(t, 1, l.Target())
}

func TestAReplacementThatWasReadBackFreesOnePlace(t *testing.T) {
	l := ledger.New("p")
	now := time.Now()
	l.Observe(pool(3, "a b C"), now)
	l.Observe(pool(3, "A b C d"), now)
	l.Replaced(l.Instances()[0], now)
	assert.Equal(t, 2, l.Target())
}

func TestOrdersAreInFlightThoughTheReadAtATakeoverSeemsOld(t *testing.T) {
	l := ledger.New("p")
	now := time.Now()
	young := pool(2, "a b")
	young.Nodes[1].CreatedAt = now.Add(-time.Second)
	l.Observe(young, now)
	// The last leader has since deleted b, and ordered c.
	read := pool(2, "a")
	read.Nodes = append(read.Nodes, doks.Node{ID: "c", State: doks.Provisioning})
	l.Observe(read, now)
	l.MarkInFlight(now)

	l.Observe(read, now.Add(doks.MaxLag))
	assert.Equal(t, 1, l.InFlight(ledger.Cutoffs{}))
}
