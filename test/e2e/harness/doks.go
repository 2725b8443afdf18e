package harness

import (
	"context"
	"errors"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// What DOKS's own pods request on every node, and how many volumes a node takes.
const (
	SystemMilliCPU = workloads.SystemMilliCPU
	SystemMiB      = workloads.SystemMiB
	VolumesPerNode = workloads.VolumesPerNode
	CSIDriver      = workloads.CSIDriverName
)

// systemDeployments returns DOKS's own Deployments if the cloud has a system pool. They are held to that pool, so
// that they neither take room from a test's pods nor keep the nodes that a test expects to go.
func systemDeployments(cloud *Cloud) workloads.Objects {
	for _, pool := range cloud.Pools() {
		if pool.State().Name == SystemPool {
			return workloads.SystemDeployments(map[string]string{PoolLabel: SystemPool})
		}
	}
	return workloads.Objects{}
}

func (k *kubelets) registerVolumeLimit(ctx context.Context, name string) error {
	_, err := k.client.StorageV1().CSINodes().Create(ctx, workloads.CSINode(name), metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// drain does what DOKS does before it removes a node. The Node stays registered meanwhile.
func (k *kubelets) drain(ctx context.Context, name string) error {
	if j := k.joined[name]; !j.cordoned {
		_, err := k.api.Nodes().
			Patch(ctx, name, types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`), metav1.PatchOptions{})
		j.cordoned = err == nil
		return unlessRaced(err)
	}
	pods, err := k.pods.List(labels.Everything())
	errs := []error{err}
	for _, pod := range pods {
		owner := metav1.GetControllerOf(pod)
		if pod.Spec.NodeName != name || owner != nil && owner.Kind == string(workloads.DaemonSet) ||
			pod.DeletionTimestamp != nil {
			continue
		}
		eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name, Namespace: pod.Namespace}}
		// A disruption budget answers 429, which the client would sit out.
		err := k.api.RESTClient().
			Post().
			Namespace(pod.Namespace).
			Resource("pods").
			Name(pod.Name).
			SubResource("eviction").
			Body(eviction).
			MaxRetries(0).
			Do(ctx).
			Error()
		if !apierrors.IsTooManyRequests(err) {
			errs = append(errs, unlessRaced(err))
		}
	}
	return errors.Join(errs...)
}
