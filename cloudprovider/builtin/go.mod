module github.com/doks-autoscaler/doks-autoscaler/cloudprovider/builtin

go 1.26.0

// The autoscaler's module has no versions of its own; this one is the commit of release 1.36.1.
require (
	github.com/doks-autoscaler/doks-autoscaler v0.0.0
	k8s.io/api v0.36.2
	k8s.io/apimachinery v0.36.2
	k8s.io/autoscaler/cluster-autoscaler v0.0.0-20260722070747-35e8a280425c
	k8s.io/client-go v0.36.2
	k8s.io/klog/v2 v2.140.0
)

replace github.com/doks-autoscaler/doks-autoscaler => ../..
