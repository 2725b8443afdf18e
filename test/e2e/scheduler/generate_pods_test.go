//go:build e2e

package scheduler_test

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func container(name string, requests corev1.ResourceList) corev1.Container {
	return corev1.Container{
		Name:      name,
		Image:     "example.com/app",
		Resources: corev1.ResourceRequirements{Requests: requests},
	}
}

func (g *generator) namespace() string { return pick(g, "one", "one", "one", "one", "two", "three") }

// podValue returns a value that pods may have for a label.
func (g *generator) podValue(key string) string {
	if key == "app" {
		return pick(g, "web", "db", "cache", "queue")
	}
	return pick(g, "1", "2")
}

// pod returns a small pod whose only rules are its tolerations.
func (g *generator) pod(name string) *corev1.Pod {
	p := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name:      name,
			Namespace: g.namespace(),
			Labels:    map[string]string{"app": g.podValue("app")},
		},
		Spec: corev1.PodSpec{
			Containers:  []corev1.Container{container("main", nil)},
			Tolerations: some(g, 0, 2, g.toleration),
			Affinity: &corev1.Affinity{
				NodeAffinity:    &corev1.NodeAffinity{},
				PodAffinity:     &corev1.PodAffinity{},
				PodAntiAffinity: &corev1.PodAntiAffinity{},
			},
		},
	}
	for _, key := range []string{"tier", "revision"} {
		if g.chance(70) {
			p.Labels[key] = g.podValue(key)
		}
	}
	if g.chance(80) {
		p.Spec.Containers[0].Resources.Requests = resources(
			"cpu",
			pick(g, "0", "100m", "250m", "500m"),
			"memory",
			pick(g, "128Mi", "256Mi", "1Gi"),
		)
	}
	return p
}

func (g *generator) toleration() corev1.Toleration {
	taint := g.taint()
	return pick(g,
		corev1.Toleration{Key: taint.Key, Value: taint.Value, Effect: taint.Effect},
		corev1.Toleration{Key: taint.Key, Value: taint.Value},
		corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpExists},
		corev1.Toleration{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists},
		corev1.Toleration{Operator: corev1.TolerationOpExists, Effect: taint.Effect},
		corev1.Toleration{Operator: corev1.TolerationOpExists},
	)
}

// addContainer adds an ordinary container, an init container or a sidecar.
func (g *generator) addContainer(p *corev1.Pod, c corev1.Container) {
	c.Name = fmt.Sprint("extra-", len(p.Spec.Containers)+len(p.Spec.InitContainers))
	if g.chance(33) {
		p.Spec.Containers = append(p.Spec.Containers, c)
		return
	}
	c.RestartPolicy = pick(g, nil, new(corev1.ContainerRestartPolicyAlways))
	p.Spec.InitContainers = append(p.Spec.InitContainers, c)
}

func (g *generator) addRequests(p *corev1.Pod) {
	// A pod's own request may not be under that of its containers, so it gets no more of those.
	if p.Spec.Resources != nil {
		return
	}
	if len(p.Spec.Containers)+len(p.Spec.InitContainers) == 1 && g.chance(15) {
		p.Spec.Resources = &corev1.ResourceRequirements{Requests: resources("cpu", pick(g, "1", "2", "3"))}
		return
	}
	for range g.between(1, 3) {
		c := container(
			"",
			resources("cpu", pick(g, "250m", "500m", "1", "1500m"), "memory", pick(g, "256Mi", "1Gi", "2Gi")),
		)
		c.Resources.Limits = pick(
			g,
			nil,
			nil,
			nil,
			nil,
			resources(gpu, "1"),
			resources("ephemeral-storage", "2Gi"),
			resources("hugepages-2Mi", "4Mi"),
		)
		g.addContainer(p, c)
	}
	if g.chance(30) {
		p.Spec.RuntimeClassName = new(runtimeClass)
	}
}

func (g *generator) addPorts(p *corev1.Pod) {
	// The API server refuses a pod that asks for one port twice.
	if slices.ContainsFunc(slices.Concat(p.Spec.Containers, p.Spec.InitContainers), func(c corev1.Container) bool {
		return len(c.Ports) > 0
	}) {
		return
	}
	p.Spec.HostNetwork = g.chance(25)
	for _, number := range pick(g, []int32{80}, []int32{80}, []int32{443}, []int32{80, 443}) {
		port := corev1.ContainerPort{
			ContainerPort: number,
			Protocol:      pick(g, "", "", corev1.ProtocolTCP, corev1.ProtocolUDP),
			HostIP:        pick(g, "", "", "0.0.0.0", "192.0.2.1", "192.0.2.2"),
		}
		if !p.Spec.HostNetwork && g.chance(90) {
			port.ContainerPort = 8000 + number
			port.HostPort = number
		}
		c := container("", nil)
		c.Ports = []corev1.ContainerPort{port}
		g.addContainer(p, c)
	}
}

func (g *generator) addRestartRule(p *corev1.Pod) {
	if c := &p.Spec.Containers[0]; g.features {
		c.RestartPolicy = new(corev1.ContainerRestartPolicyNever)
		c.RestartPolicyRules = []corev1.ContainerRestartRule{
			{
				Action: corev1.ContainerRestartRuleActionRestartAllContainers,
				ExitCodes: &corev1.ContainerRestartRuleOnExitCodes{
					Operator: corev1.ContainerRestartRuleOnExitCodesOpIn,
					Values:   []int32{42},
				},
			},
		}
	}
}

// age makes some residents terminating, and some finished.
func (g *generator) age(p *corev1.Pod) {
	if g.chance(15) {
		p.DeletionTimestamp = &metav1.Time{}
	} else if g.chance(8) {
		p.Status.Phase = pick(g, corev1.PodSucceeded, corev1.PodFailed)
	}
}

// addShrinkingResident adds a pod that is being resized in place, and still has more than it asks for.
func (g *generator) addShrinkingResident() {
	p := g.pod("shrinking")
	had := resources("cpu", "1500m")
	p.Spec.NodeName = g.nodeName()
	p.Spec.Containers[0].Resources.Requests = had
	p.Status.Phase = corev1.PodRunning
	p.Status.ContainerStatuses = []corev1.ContainerStatus{
		{
			Name:               "main",
			State:              corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
			AllocatedResources: had,
			Resources:          &corev1.ResourceRequirements{Requests: had},
		},
	}
	g.residents = append(g.residents, p)
}

func (g *generator) addReplicaSet(name string) {
	p := g.pod(name)
	p.Labels["set"] = name
	g.apply(p, 0, 1, g.addPreferredNodes, g.addPreferredPods)
	g.replicaSets = append(g.replicaSets, &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: p.Namespace},
		Spec: appsv1.ReplicaSetSpec{
			Selector: &metav1.LabelSelector{
				MatchLabels: p.Labels,
			},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: p.Labels}, Spec: p.Spec},
		},
	})
}

func replicaOf(set *appsv1.ReplicaSet, name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name:      name,
			Namespace: set.Namespace,
			Labels:    set.Spec.Template.Labels,
			OwnerReferences: []metav1.OwnerReference{
				{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: set.Name, Controller: new(true)},
			},
		},
		Spec: *set.Spec.Template.Spec.DeepCopy(),
	}
}
