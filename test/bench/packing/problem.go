package packing

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

const podsPerNode = 110

// The indexes of a [resources].
const (
	milliCPU = iota
	memoryBytes
	podSlots
	volumeSlots
)

// resources is what a pod takes, or what a node has left.
type resources [volumeSlots + 1]int64

func (r resources) minus(pod resources, count int) resources {
	for i := range r {
		r[i] -= int64(count) * pod[i]
	}
	return r
}

// holds returns how many such pods fit, up to a limit.
func (r resources) holds(pod resources, limit int) int {
	for i := range r {
		if pod[i]*int64(limit) > r[i] {
			limit = int(r[i] / pod[i])
		}
	}
	return limit
}

// class is the pods of one controller.
type class struct {
	name  string
	needs resources
	// perNode is the most that one node may hold by the class's own rules.
	perNode int
	// excludes holds the other classes that cannot share a node with this one.
	excludes []int
}

// offering is a size, with the room that the DaemonSets leave.
type offering struct {
	size dokstest.Size
	room resources
}

// problem is a workload in numbers. Slices of counts have one entry for each class.
type problem struct {
	classes   []class
	counts    []int
	offerings []offering // the cheapest first
}

func newProblem(objects workloads.Objects, sizes []dokstest.Size) (*problem, error) {
	p := &problem{}
	var daemons, pods []*corev1.Pod
	for _, set := range objects.Sets() {
		pod := set.Pod(0)
		if err := checkModelled(pod); err != nil {
			return nil, fmt.Errorf("%s: %w", set.Name, err)
		}
		if set.Kind == workloads.DaemonSet {
			daemons = append(daemons, pod)
		} else if set.Replicas > 0 {
			pods = append(pods, pod)
			p.counts = append(p.counts, set.Replicas)
			p.classes = append(p.classes, class{
				name:    set.Namespace + "/" + set.Name,
				needs:   needsOf(pod),
				perNode: perNode(pod),
			})
		}
	}
	if err := checkSpread(slices.Concat(pods, daemons)); err != nil {
		return nil, err
	}
	p.addOfferings(sizes, daemons)
	for i, pod := range pods {
		c := &p.classes[i]
		for j, other := range pods {
			if i != j && conflict(pod, other) {
				c.excludes = append(c.excludes, j)
			}
		}
		if slices.ContainsFunc(daemons, func(daemon *corev1.Pod) bool { return conflict(pod, daemon) }) ||
			!slices.ContainsFunc(p.offerings, func(o offering) bool { return o.room.holds(c.needs, 1) == 1 }) {
			return nil, fmt.Errorf("%s: %w", c.name, ErrNoFit)
		}
	}
	return p, nil
}

func (p *problem) addOfferings(sizes []dokstest.Size, daemons []*corev1.Pod) {
	for _, size := range sizes {
		room := resources{
			int64(size.AllocatableMilliCPU),
			int64(size.AllocatableMiB) << 20,
			podsPerNode,
			workloads.VolumesPerNode,
		}
		for _, daemon := range daemons {
			room = room.minus(needsOf(daemon), 1)
		}
		if slices.Min(room[:]) >= 0 {
			p.offerings = append(p.offerings, offering{size, room})
		}
	}
	slices.SortStableFunc(p.offerings, func(a, b offering) int {
		return cmp.Compare(a.size.HourlyPrice, b.size.HourlyPrice)
	})
}

func needsOf(pod *corev1.Pod) resources {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	needs := resources{milliCPU: requests.Cpu().MilliValue(), memoryBytes: requests.Memory().Value(), podSlots: 1}
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil {
			needs[volumeSlots]++
		}
	}
	return needs
}

// pattern is a node, and how many pods of each class it holds.
type pattern struct {
	offering *offering
	pods     []int
}

func (n pattern) price() float64 { return n.offering.size.HourlyPrice }

// cheapestNode puts pods that may share a node on the cheapest size that has room for them. One size must have.
func (p *problem) cheapestNode(pods []int) pattern {
	at := slices.IndexFunc(p.offerings, func(o offering) bool {
		for i, count := range pods {
			o.room = o.room.minus(p.classes[i].needs, count)
		}
		return slices.Min(o.room[:]) >= 0
	})
	return pattern{&p.offerings[at], pods}
}

// within returns the node without those of its pods that are no longer wanted.
func (p *problem) within(n pattern, counts []int) pattern {
	pods := make([]int, len(counts))
	for i := range pods {
		pods[i] = min(n.pods[i], counts[i])
	}
	return p.cheapestNode(pods)
}
