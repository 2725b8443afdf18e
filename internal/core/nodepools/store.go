package nodepools

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodetemplate"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/stored"
)

// storeCheck is how often the store is compared with what we saved, and tried again after a failure.
const storeCheck = 30 * time.Second

// memory keeps the [Store] in step with what the next process should know.
type memory struct {
	// store is nil if there is none. An observer only reads it.
	store    Store
	observer bool
	cache    *cache
	learned  *learned
	kube     *kubeView
	log      logr.Logger

	syncing task
	// saving keeps the saves in order.
	saving sync.Mutex

	// mu is the provider's, and covers the fields below.
	mu *sync.Mutex
	// Nothing is saved before a load, or it would replace what an earlier process has learned.
	loaded, changed bool
	// held is what the store was last seen to hold, and saved the document that was last written.
	held  []byte
	saved stored.Document
	// attempts holds when the pool of each group may have been created, as a Unix time. inherited holds the last
	// process's.
	attempts, inherited map[string]int64
	checkAt             time.Time
	// failure is the first of those in a row.
	failure error
}

// sync loads the store, or saves to it if there is news or someone has tampered with it.
func (m *memory) sync(ctx context.Context, wait time.Duration) {
	m.mu.Lock()
	load := !m.loaded || m.observer
	check := !time.Now().Before(m.checkAt)
	news := m.failure == nil &&
		(load || m.changed || m.learned.changed || !maps.Equal(m.saved.Siblings, m.cache.made) ||
			!maps.Equal(m.saved.Open, m.openOrders()))
	// What is loaded applies to the pools as they are now.
	idle := m.store == nil || m.cache.takeover || !check && !news
	m.mu.Unlock()
	if idle {
		return
	}
	m.syncing.do(ctx, wait, func(ctx context.Context) {
		if load {
			m.noteResult(m.load(ctx), true)
		} else {
			m.noteResult(m.save(ctx, check), check)
		}
	})
}

func (m *memory) noteResult(err error, checked bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil || m.failure == nil {
		m.failure = err
	}
	if err != nil || checked {
		m.checkAt = time.Now().Add(storeCheck)
	}
}

// forget makes the next sync load the store again, as another process may have led meanwhile.
func (m *memory) forget() {
	m.loaded = false
	m.checkAt = time.Time{}
}

func (m *memory) load(ctx context.Context) error {
	data, err := m.store.Load(ctx)
	if err != nil {
		return err
	}
	now := time.Now()
	document, damage := stored.Parse(data, now)
	if damage != nil {
		m.log.Info(
			"Warning: the stored state is damaged; the rest of it is used, and it is written again",
			"err", damage,
		)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.loaded = true
	m.changed = damage != nil
	m.held = data
	m.inherited = document.Creating
	maps.Copy(m.attempts, document.Creating)
	maps.Copy(m.learned.byGroup, document.Pools)
	maps.Copy(m.learned.bySize, document.Sizes)
	for id, seconds := range document.BootSeconds {
		m.learned.boot[id] = time.Duration(seconds) * time.Second
	}
	for _, pl := range m.cache.pools {
		if learned := document.Pools[pl.id].Allocatable; len(learned) > 0 && len(m.learned.bySize[pl.api.Size]) == 0 {
			m.learned.bySize[pl.api.Size] = nodetemplate.OfSize(nil, learned)
		}
		if open, ok := document.Open[pl.id]; ok && open.Count == pl.ledger.Count() && !pl.busy {
			pl.ledger.SetOpen(open.Orders, now)
		} else if m.observer {
			pl.ledger.SetOpen(0, now)
		}
		if parentID, ok := document.Siblings[pl.api.ID]; ok && pl.siblingOf == "" {
			m.cache.made[pl.api.ID] = parentID
			m.cache.identify(pl)
		}
		pl.started = nil // so that its Nodes are learned again
	}
	m.cache.link(now)
	return nil
}

// inheritCreations stops a second creation while the last process's may only be hidden by a lagging list.
func (m *memory) inheritCreations() {
	for _, o := range m.cache.uncreated {
		if at, ok := m.inherited[o.id]; ok && !o.attempted {
			o.unknownUntil = time.Unix(at, 0).Add(creationLag)
		}
	}
}

// announce tells the next process that a pool may exist which the list does not show yet, if the store allows.
func (m *memory) announce(ctx context.Context, groupID string) {
	m.mu.Lock()
	m.attempts[groupID] = time.Now().Unix()
	loaded := m.loaded
	m.mu.Unlock()
	if loaded {
		ctx, cancel := context.WithTimeout(ctx, 2*LoopWait)
		defer cancel()
		m.noteResult(m.save(ctx, false), false)
	}
}

// retract takes an announcement back, as the pool was surely not created.
func (m *memory) retract(groupID string) {
	delete(m.attempts, groupID)
	m.changed = true
}

// save writes the document unless the store holds it already. With check, it first looks at what the store holds.
func (m *memory) save(ctx context.Context, check bool) error {
	m.saving.Lock()
	defer m.saving.Unlock()
	m.mu.Lock()
	// The store is reached like the view, so it is not ours to write if that shows another cluster.
	document := m.document()
	held := m.held
	foreign := m.kube.nodes.OtherCluster
	m.saved = document
	m.changed = false
	m.learned.changed = false
	m.mu.Unlock()
	if foreign {
		return nil
	}
	if check {
		found, err := m.store.Load(ctx)
		if err != nil {
			return err
		}
		if !bytes.Equal(found, held) {
			m.log.Info("Warning: someone else has changed or deleted the stored state, so it is written again")
		}
		held = found
	}
	data, err := json.Marshal(document)
	if err == nil && !bytes.Equal(data, held) && (len(held) > 0 || !document.Empty()) {
		if err = m.store.Save(ctx, data); err == nil {
			held = data
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.held = held
	return err
}

func (m *memory) document() stored.Document {
	maps.DeleteFunc(m.attempts, func(_ string, at int64) bool { return time.Since(time.Unix(at, 0)) >= creationLag })
	d := stored.Document{
		Pools:       map[string]nodetemplate.Learned{},
		Sizes:       maps.Clone(m.learned.bySize),
		Creating:    maps.Clone(m.attempts),
		Open:        m.openOrders(),
		Siblings:    maps.Clone(m.cache.made),
		BootSeconds: map[string]int{},
	}
	for group := range m.cache.members() {
		if learned := m.learned.byGroup[group.id]; len(learned.Allocatable) > 0 {
			d.Pools[group.id] = learned
		}
		if boot := m.learned.boot[group.id]; boot > 0 && group.optIn.Settings.MinDuring != "" {
			d.BootSeconds[group.id] = int(boot.Seconds())
		}
	}
	return d
}

func (m *memory) openOrders() map[string]stored.Open {
	all := map[string]stored.Open{}
	for _, pl := range m.cache.pools {
		if orders := min(pl.ledger.Open(), pl.ledger.Count()); orders > 0 {
			all[pl.id] = stored.Open{Count: pl.ledger.Count(), Orders: orders}
		}
	}
	return all
}
