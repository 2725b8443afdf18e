package objects

import corev1 "k8s.io/api/core/v1"

// Routes holds the Services through which requests reach pods, as far as a drain must heed them.
type Routes struct {
	// Balancers holds those of type LoadBalancer, and Webhooks those that admission webhooks call.
	Balancers, Webhooks []*corev1.Service
	// Unknown is set if we may not read the Services.
	Unknown bool
}

// The annotations that set how long a DigitalOcean load balancer takes to admit a node, or to drop one.
const (
	healthCheck        = "service.beta.kubernetes.io/do-loadbalancer-healthcheck-"
	CheckInterval      = healthCheck + "check-interval-seconds"
	HealthyThreshold   = healthCheck + "healthy-threshold"
	UnhealthyThreshold = healthCheck + "unhealthy-threshold"
)
