package cluster

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
)

// controllers is what tells the pods that do not exist yet: those of a new node, and the successors of pods that move.
type controllers struct {
	daemonSets []*appsv1.DaemonSet
	templates  map[types.UID]podTemplate
	// newest holds each controller's latest pod that still has the size at which it started.
	newest map[types.UID]*Pod
	// daemonPods holds each DaemonSet's next pod, once it has been needed.
	daemonPods []*Pod
}

// podTemplate is a controller's template. A pod with another value of revisionLabel was made from an earlier one.
type podTemplate struct {
	*corev1.PodTemplateSpec
	revisionLabel, revision string
	// set is nil unless the controller is a ReplicaSet.
	set *appsv1.ReplicaSet
}

func newControllers(o objects.Set) controllers {
	w := controllers{templates: map[types.UID]podTemplate{}, newest: map[types.UID]*Pod{}}
	for _, set := range o.DaemonSets {
		if set.DeletionTimestamp == nil {
			w.daemonSets = append(w.daemonSets, set)
			w.templates[set.UID] = podTemplate{
				&set.Spec.Template,
				"pod-template-generation",
				set.Annotations[appsv1.DeprecatedTemplateGeneration],
				nil,
			}
		}
	}
	for _, set := range o.ReplicaSets {
		w.templates[set.UID] = podTemplate{PodTemplateSpec: &set.Spec.Template, set: set}
	}
	for _, set := range o.StatefulSets {
		w.templates[set.UID] = podTemplate{
			&set.Spec.Template,
			appsv1.ControllerRevisionHashLabelKey,
			set.Status.UpdateRevision,
			nil,
		}
	}
	return w
}

// resized reports whether a pod's spec has changed since it started, which a resize in place does.
func resized(p *Pod) bool { return p.Generation > 1 }

func (t podTemplate) made(p *Pod) bool { return p.Labels[t.revisionLabel] == t.revision }

// ControllerOf returns the UID of a pod's controller, or "".
func ControllerOf(pod *corev1.Pod) types.UID {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.UID
	}
	return ""
}

// note takes in a pod that runs, as it shows what admission adds to its controller's template.
func (w *controllers) note(p *Pod) {
	owner := ControllerOf(p.Pod)
	last := w.newest[owner]
	if owner != "" && !resized(p) && (last == nil || !p.CreationTimestamp.Before(&last.CreationTimestamp)) {
		w.newest[owner] = p
	}
}

// Successor returns the pod that a controller makes once it loses one. That has a new ephemeral volume, and may start
// larger than a pod that has been resized, or that comes from an earlier template.
func (s *Snapshot) Successor(p *Pod) *Pod {
	if p.successor != nil {
		return p.successor
	}
	p.successor = p
	owner := ControllerOf(p.Pod)
	template, known := s.controllers.templates[owner]
	changed := resized(p) ||
		known && !template.made(p)
	if changed || slices.ContainsFunc(p.volumes, func(v volume) bool { return v.ephemeral }) {
		next := *p
		if known && changed {
			requests, _ := requestsOf(atLeast(p.Pod, fromTemplate(template.PodTemplateSpec)))
			next.Requests = next.Requests.Max(requests)
		}
		if peer := s.controllers.newest[owner]; peer != nil && changed {
			next.Requests = next.Requests.Max(peer.Requests)
		}
		next.volumes = s.storage.renewed(p.volumes)
		next.successor, p.successor = &next, &next
	}
	return p.successor
}

// renewed returns a successor's volumes. Each ephemeral one is a new claim of the same class, and takes a slot of its
// own.
func (s *storage) renewed(volumes []volume) []volume {
	volumes = slices.Clone(volumes)
	for i, old := range volumes {
		if !old.ephemeral {
			continue
		}
		claim := &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Name: old.claim.Name},
			Spec:       old.claim.Spec,
		}
		claim.Spec.VolumeName, claim.Spec.StorageClassName = "", new(classOf(old.claim))
		volumes[i] = volume{
			claim:     claim,
			id:        s.slotFor(old.id.driver, "after "+old.id.handle),
			ephemeral: true,
			waits:     bindsLate(s.classes[classOf(claim)]),
		}
	}
	s.reachClaims(volumes)
	return volumes
}

// AsCreated returns a pod that was copied from a template with the defaults that the API server would give it.
func AsCreated(pod *corev1.Pod) *corev1.Pod {
	created := fromTemplate(&corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec})
	created.Namespace = pod.Namespace
	created.Name = pod.Name
	return created
}

// fromTemplate returns the pod that the API server stores for a template.
func fromTemplate(template *corev1.PodTemplateSpec) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: template.Labels}, Spec: *template.Spec.DeepCopy()}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			c := &containers[i]
			c.Resources.Requests = requestsOrLimits(c.Resources)
			for j := range c.Ports {
				if pod.Spec.HostNetwork {
					c.Ports[j].HostPort = c.Ports[j].ContainerPort
				}
			}
		}
	}
	if whole := pod.Spec.Resources; whole != nil {
		// The pod's own limit stands in for its request only where no container has one.
		pod.Spec.Resources = nil
		ofContainers, _ := requestsOf(pod)
		maps.DeleteFunc(whole.Limits, func(name corev1.ResourceName, _ resource.Quantity) bool {
			return ofContainers.Get(name) > 0
		})
		pod.Spec.Resources = &corev1.ResourceRequirements{Requests: requestsOrLimits(*whole)}
	}
	if a := pod.Spec.Affinity; a != nil && a.PodAffinity != nil {
		foldLabelKeys(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution, pod.Labels)
	}
	if a := pod.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		foldLabelKeys(a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, pod.Labels)
	}
	return pod
}

func requestsOrLimits(r corev1.ResourceRequirements) corev1.ResourceList {
	requests := corev1.ResourceList{}
	maps.Copy(requests, r.Limits)
	maps.Copy(requests, r.Requests)
	return requests
}

func foldLabelKeys(terms []corev1.PodAffinityTerm, own map[string]string) {
	for i, t := range terms {
		terms[i].LabelSelector = withLabelKeys(t.LabelSelector, own, t.MatchLabelKeys, t.MismatchLabelKeys)
	}
}

// withLabelKeys narrows a selector to the pods that have, or do not have, a pod's own values of some labels.
func withLabelKeys(
	selector *metav1.LabelSelector,
	own map[string]string,
	match, mismatch []string,
) *metav1.LabelSelector {
	if selector == nil || len(match)+len(mismatch) == 0 {
		return selector
	}
	selector = selector.DeepCopy()
	add := func(keys []string, operator metav1.LabelSelectorOperator) {
		for _, key := range keys {
			if value, has := own[key]; has {
				selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{
					Key:      key,
					Operator: operator,
					Values:   []string{value},
				})
			}
		}
	}
	add(match, metav1.LabelSelectorOpIn)
	add(mismatch, metav1.LabelSelectorOpNotIn)
	return selector
}

// atLeast returns the containers of a pod that ran, each with no less than a fresh pod's of its name, and those that
// only the fresh one has.
func atLeast(ran, fresh *corev1.Pod) *corev1.Pod {
	pod := &corev1.Pod{Spec: *ran.Spec.DeepCopy()}
	merge := func(containers, wanted []corev1.Container) []corev1.Container {
		for _, c := range wanted {
			i := slices.IndexFunc(containers, func(other corev1.Container) bool { return other.Name == c.Name })
			if i < 0 {
				containers = append(containers, c)
				continue
			}
			for name, had := range containers[i].Resources.Requests {
				if had.Cmp(c.Resources.Requests[name]) > 0 {
					c.Resources.Requests[name] = had
				}
			}
			containers[i] = c
		}
		return containers
	}
	pod.Spec.InitContainers, pod.Spec.Containers = merge(pod.Spec.InitContainers, fresh.Spec.InitContainers),
		merge(pod.Spec.Containers, fresh.Spec.Containers)
	if fresh.Spec.Resources != nil {
		pod.Spec.Resources = fresh.Spec.Resources
	}
	return pod
}

// nextPodOf returns the pod that a DaemonSet would put on a new node, with what admission has added to one that runs.
func (s *Snapshot) nextPodOf(set *appsv1.DaemonSet) *Pod {
	template := set.Spec.Template
	ran := s.controllers.newest[set.UID]
	if ran != nil {
		// The labels come first, because matchLabelKeys may name one that the controller adds.
		template.Labels = labels.Merge(ran.Labels, template.Labels)
	}
	pod := fromTemplate(&template)
	if ran != nil {
		spec := &ran.Spec
		if !s.controllers.templates[set.UID].made(ran) {
			spec = &atLeast(ran.Pod, pod).Spec
		}
		pod.Spec.InitContainers = spec.InitContainers
		pod.Spec.Containers = spec.Containers
		pod.Spec.Resources = spec.Resources
		pod.Spec.Overhead = spec.Overhead
		pod.Spec.Priority = spec.Priority
	}
	pod.Namespace = set.Namespace
	pod.Name = set.Name
	pod.OwnerReferences = []metav1.OwnerReference{
		{Kind: "DaemonSet", Name: set.Name, UID: set.UID, Controller: new(true)},
	}
	return s.Parse(pod)
}

// Template returns a template for new nodes like a Node, with the pods that would come with each. It is not among the
// snapshot's nodes; see [Snapshot.Add].
func (s *Snapshot) Template(like *corev1.Node, offering int) *Node {
	object := *like
	// No rule can name a node that does not exist yet.
	object.Name, object.Labels = "new-node", labels.Merge(
		like.Labels,
		map[string]string{corev1.LabelHostname: "new-node"},
	)
	n := s.newNode(&object, s.storage.lowest)
	n.Name = like.Name
	n.Offering = offering
	if s.controllers.daemonPods == nil {
		for _, set := range s.controllers.daemonSets {
			s.controllers.daemonPods = append(s.controllers.daemonPods, s.nextPodOf(set))
		}
	}
	pods := slices.DeleteFunc(slices.Clone(s.controllers.daemonPods), func(p *Pod) bool {
		return p.class.refusedBy(n.Node) != 0 || s.Expendable(p.Pod)
	})
	// Static pods and those of other controllers for each node show only on a node that has them.
	if peer := s.peerOf(n); peer != nil {
		for _, p := range peer.Pods {
			_, ofKnownSet := s.controllers.templates[ControllerOf(p.Pod)]
			if p.PerNode && !ofKnownSet && p.DeletionTimestamp == nil {
				pods = append(pods, p)
			}
		}
	}
	for _, p := range pods {
		p = s.Edited(p)
		n.Pods = append(n.Pods, p)
		n.count(p, 1)
	}
	return n
}

// peerOf returns the node that is most like a template, or nil: one of its offering, or else the nearest in size that
// has its taints.
func (s *Snapshot) peerOf(template *Node) (peer *Node) {
	if template.Offering == NoOffering {
		return nil
	}
	distance := func(n *Node) int64 {
		cpu := n.Allocatable.MilliCPU - template.Allocatable.MilliCPU
		return max(cpu, -cpu)
	}
	for _, n := range s.Nodes {
		switch {
		case !n.Usable():
		case n.Offering == template.Offering:
			return n
		case (peer == nil || distance(n) < distance(peer)) && slices.Equal(hardTaints(n), hardTaints(template)):
			peer = n
		}
	}
	return peer
}

func hardTaints(n *Node) (keys []string) {
	for _, taint := range n.Spec.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule {
			keys = append(keys, taint.Key)
		}
	}
	slices.Sort(keys)
	return keys
}
