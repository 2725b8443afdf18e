package workloads

import corev1 "k8s.io/api/core/v1"

// Placement is the rule by which the pods of a set keep apart.
type Placement int

// The placements that charts offer. All of them go by hostname.
const (
	Anywhere         Placement = iota
	SoftSpread                 // a preferred spread
	HardSpread                 // a required spread with a skew of 1, and a preferred one over the zones that DOKS lacks
	SoftAntiAffinity           // a preferred anti-affinity to the set itself
	HardAntiAffinity           // a required one
	HostPorts                  // the host's ports 80 and 443, so two such sets also exclude each other
)

func (c *component) placed(placement Placement) *component {
	term := corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: c.selector()}
	spread := func(key string, action corev1.UnsatisfiableConstraintAction) {
		c.spec.TopologySpreadConstraints = append(c.spec.TopologySpreadConstraints, corev1.TopologySpreadConstraint{
			MaxSkew:           1,
			TopologyKey:       key,
			WhenUnsatisfiable: action,
			LabelSelector:     c.selector(),
		})
	}
	switch placement {
	case Anywhere:
	case SoftSpread:
		spread(corev1.LabelHostname, corev1.ScheduleAnyway)
	case HardSpread:
		spread(corev1.LabelHostname, corev1.DoNotSchedule)
		spread(corev1.LabelTopologyZone, corev1.ScheduleAnyway)
	case SoftAntiAffinity:
		c.spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{
				{Weight: 100, PodAffinityTerm: term},
			},
		}}
	case HardAntiAffinity:
		c.spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term},
		}}
	case HostPorts:
		c.spec.Containers[0].Ports = []corev1.ContainerPort{
			{Name: "http", ContainerPort: 80, HostPort: 80},
			{Name: "https", ContainerPort: 443, HostPort: 443},
		}
	}
	return c
}
