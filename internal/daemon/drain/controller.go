// Package drain carries out what package disruption decides. One goroutine asks for the decisions and owns all state.
// Each move's commands and each Node's marks are written by a goroutine of their own, so that none waits for another's
// I/O.
package drain

import (
	"cmp"
	"context"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"

	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/pause"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// View is the cache of Kubernetes.
type View interface {
	state.View
	Routes(context.Context) (objects.Routes, error)
	Autoscalers(context.Context) ([]*autoscalingv2.HorizontalPodAutoscaler, error)
}

// Options is what a Controller needs.
type Options struct {
	Provider *adapter.Provider
	View     View
	Client   kubernetes.Interface
	Flags    drain.Flags
	// Leading and Paused go by the last reading. Confirm reads both afresh, and says why no move may write now.
	Leading func() bool
	Paused  func() *pause.Pause
	Confirm func(context.Context) error
	// ConfirmLeading does that for a write that a pause allows.
	ConfirmLeading func(context.Context) error
	// Upgrading asks the API whether the cluster is being upgraded.
	Upgrading func(context.Context) (bool, error)
	Events    record.EventRecorder
	Record    func(decision.Decision)
	Log       logr.Logger
}

// Status is the controller's part of the daemon's status.
type Status struct {
	disruption.Status
	// AutoscalerDrains is set while it lacks a right, and so leaves all scale-down to the autoscaler.
	AutoscalerDrains bool
	// Spare counts the pods since this process began.
	Spare disruption.SpareUse

	memory disruption.Memory
}

// Controller makes the moves. Only Status may be called beside Run.
type Controller struct {
	Options
	status atomic.Pointer[Status]

	tasks      *tasks
	marker     *marker
	conditions conditions
	memory     disruption.Memory
	results    []disruption.Result
}

// New keeps the autoscaler from removing the nodes that are ours to remove.
func New(o Options) *Controller {
	o.Provider.SetConsolidating(true)
	c := &Controller{Options: o, tasks: newTasks()}
	c.marker = newMarker(o, c.tasks)
	return c
}

// Status returns what the last decision has left.
func (c *Controller) Status() Status { return *cmp.Or(c.status.Load(), &Status{}) }

// IsGrowing reports whether the load of a group's family has been rising.
func (c *Controller) IsGrowing(group string) bool { return c.Status().memory.IsGrowing(group) }

const (
	// searchWithin bounds a decision, as the moves under way wait for it.
	searchWithin = 5 * time.Second
	// keepMovesFor is how long it keeps its moves while it does not know that it leads. It writes nothing in that time.
	keepMovesFor = 30 * time.Second
)

// Run decides and acts until ctx ends, and then gives the nodes back.
func (c *Controller) Run(ctx context.Context) {
	var ledAt time.Time
	for ctx.Err() == nil {
		again := min(c.Flags.Scan/2, time.Second)
		if c.Leading() {
			ledAt = time.Now()
			again = c.reconcile(ctx)
		} else if time.Since(ledAt) > keepMovesFor {
			c.standDown(ctx)
		}
		c.tasks.wait(ctx, again)
	}
	// The evicted pods first get to find their nodes, since one of them may be this process's own.
	const scheduledWithin, stopWithin = 5 * time.Second, 20 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopWithin)
	defer cancel()
	if len(c.marker.draining()) > 0 {
		time.Sleep(min(c.Flags.Scan, scheduledWithin))
	}
	c.standDown(ctx)
}

// reconcile asks for one decision, and starts what that calls for. It returns how soon to ask again.
func (c *Controller) reconcile(ctx context.Context) (again time.Duration) {
	defer func() {
		if cause := recover(); cause != nil {
			c.Log.Info(
				"Warning: an internal error has stopped all moves; please report this",
				"cause", cause,
				"stack", string(debug.Stack()),
			)
			again = c.Flags.Scan
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, searchWithin)
	defer cancel()
	pools := c.Provider.Status()
	d := disruption.Decision{Again: c.Flags.Scan}
	nodes, err := c.View.Nodes(ctx)
	pods, _ := c.View.Pods(ctx) // the view has said why
	complete := err == nil
	if !c.memory.IsIdle() || disruption.IsNeeded(pools.Pools, nodes, pods) {
		o, in := c.read(ctx, pools)
		d = disruption.Decide(ctx, state.Of(c.Provider, pools, &o, c.Flags), in)
		// On a stale view the moves of the last leader have not been taken up, and must not be wiped off their Nodes.
		nodes = o.Nodes
		complete = !in.Stale
	}
	c.memory = d.Memory
	c.results = nil
	for _, command := range d.Commands {
		c.dispatch(command)
	}
	c.marker.sync(d.Marks, nodes, complete)
	c.publish(d)
	return d.Again
}

func (c *Controller) read(ctx context.Context, pools nodepools.Status) (objects.Set, disruption.Input) {
	o, err := c.View.Objects(ctx)
	in := disruption.Input{Memory: c.memory, Results: c.results, Marked: c.marker.marked()}
	in.Stale = err != nil || o.WorkloadsStale || pools.ListError != nil
	in.Halt, in.Unchecked = c.checkConditions(err)
	in.Paused = c.Paused() != nil && c.conditions.allowsSpare()
	o.Buffers = c.conditions.buffers
	if slices.ContainsFunc(pools.Pools, state.NeedsAutoscalers) {
		o.Autoscalers, _ = c.View.Autoscalers(ctx) // the view has said why
	}
	in.Routes, err = c.View.Routes(ctx)
	in.Stale = in.Stale || err != nil
	return o, in
}

func (c *Controller) dispatch(command disruption.Command) {
	w := worker{Options: c.Options, rights: c.conditions.rights}
	c.tasks.start(func(ctx context.Context) func() {
		result := w.do(ctx, command)
		return func() { c.results = append(c.results, result) }
	})
}

func (c *Controller) publish(d disruption.Decision) {
	for _, note := range d.Notes {
		c.Log.Info(note.Message, "nodes", note.Nodes, "why", note.Why)
	}
	for _, record := range d.Records {
		c.Record(record)
	}
	c.Provider.SetHolds(d.Holds)
	status := Status{Status: d.Status, AutoscalerDrains: c.conditions.missing != "", Spare: d.Spare, memory: d.Memory}
	status.Spare.Pods += c.Status().Spare.Pods
	if status.AutoscalerDrains && status.Consolidation != "" {
		status.Consolidation = "scale-down is left to the autoscaler and no pod is moved, as " + c.conditions.missing
	}
	if status.Consolidation != c.Status().Consolidation {
		c.Log.V(4).Info("Consolidation", "state", status.Consolidation)
	}
	c.status.Store(&status)
}

// standDown gives the nodes and their replaced pods back, as no other process may follow. The moves stay written on
// their Nodes.
func (c *Controller) standDown(ctx context.Context) {
	c.tasks.finish(ctx)
	w := worker{Options: c.Options}
	for _, node := range c.marker.draining() {
		w.restoreAllOn(ctx, node)
	}
	c.marker.release(ctx)
	c.memory = disruption.Memory{}
	c.results = nil
	c.publish(disruption.Decision{})
}
