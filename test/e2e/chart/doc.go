// Package chart tests the Helm chart, the examples and the image on a real API server with RBAC on.
// It needs the build tag e2e, helm and promtool. Besides the harness's variables it reads:
//
//	DOKS_AUTOSCALER_IMAGE  a local image, to run as a container
//	DOCKER, DOCKER_FLAGS   the container engine, and further flags for its run command
package chart
