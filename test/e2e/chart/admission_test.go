//go:build e2e

package chart

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

func TestTheAccountCreatesAPodOnlyAsADryRun(t *testing.T) {
	c := startCluster(t, harness.ClusterOptions{})
	c.deploy()
	account, err := kube.Connect(kube.Options{Kubeconfig: c.ServiceAccountKubeconfig(name, name)})
	require.NoError(t, err)
	ours := account.Client.CoreV1().Pods(name)
	admins := c.Client.CoreV1().Pods(name)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "successor-"},
		Spec: corev1.PodSpec{
			ServiceAccountName: name,
			Containers:         []corev1.Container{{Name: "app", Image: "registry.invalid/app"}},
		},
	}
	dryRun := func() error {
		_, err := ours.Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	// The API server takes up a new role and a new policy a moment after they are stored.
	harness.WaitFor(t, "the right", func() bool { return dryRun() == nil })
	harness.WaitFor(t, "the policy", func() bool {
		_, err = ours.Create(t.Context(), pod, metav1.CreateOptions{})
		return err != nil
	})
	require.ErrorContains(t, err, "may create a pod only as a dry run")
	require.NoError(t, dryRun())

	created, err := admins.Create(t.Context(), pod, metav1.CreateOptions{})
	require.NoError(t, err, "the policy must hold for no other user")
	require.NoError(t, ours.EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: created.Name}}))

	objects := render(t)
	for _, value := range []string{"consolidation.checkSuccessors=false,consolidation.surge=false", "dryRun=true"} {
		c.deploy(value)
		harness.WaitFor(t, "the loss of the right", func() bool { return apierrors.IsForbidden(dryRun()) })
		assert.NotContains(t, c.existing(objects), "ValidatingAdmissionPolicy/"+name+"."+name, value)
	}
}

// confined returns a cluster with the chart, a Node and a running pod, once the policy holds for the chart's account.
func confined(t *testing.T) (c cluster, account kubernetes.Interface, pod corev1.Pod) {
	t.Helper()
	c = startCluster(t, harness.ClusterOptions{})
	cloud := harness.StartCloud(t)
	cloud.AddPool(dokstest.PoolSpec{Name: "web", Count: 1})
	c.JoinNodes(cloud, harness.NodeOptions{})
	c.deploy()
	c.Deploy(harness.Pods{Name: "app", Count: 1})
	c.WaitForPods("app", 1)
	pod = c.RunningPods("app")[0]
	connection, err := kube.Connect(kube.Options{Kubeconfig: c.ServiceAccountKubeconfig(name, name)})
	require.NoError(t, err)
	harness.WaitFor(t, "the policy", func() bool {
		err := tryOnPod(t, connection.Client, pod, `{"metadata":{"labels":{"team":"x"}}}`)
		return err != nil && strings.Contains(err.Error(), "ValidatingAdmissionPolicy")
	})
	return c, connection.Client, pod
}

func tryOnPod(t *testing.T, client kubernetes.Interface, pod corev1.Pod, patch string) error {
	t.Helper()
	options := metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}
	_, err := client.CoreV1().
		Pods(pod.Namespace).
		Patch(t.Context(), pod.Name, types.StrategicMergePatchType, []byte(patch), options)
	return err
}

func TestTheAccountChangesOfAPodOnlyWhatASurgeNeeds(t *testing.T) {
	c, account, pod := confined(t)
	owner := func(kind, name string) string {
		return fmt.Sprintf(`{"apiVersion":"apps/v1","kind":%q,"name":%q,"uid":"new"}`, kind, name)
	}
	disown := fmt.Sprintf(`{"uid":%q,"$patch":"delete"}`, pod.OwnerReferences[0].UID)
	surge := func(newOwner string) string {
		return `{"metadata":{"labels":{"pod-template-hash":null},"annotations":{"doks-autoscaler/replaced":"x"},"ownerReferences":[` + newOwner + "," + disown + `]}}`
	}
	require.NoError(t, tryOnPod(t, account, pod, surge(owner("Deployment", "app"))))

	for what, patch := range map[string]string{
		"the image": fmt.Sprintf(`{"spec":{"containers":[{"name":%q,"image":"registry.invalid/other"}]}}`,
			pod.Spec.Containers[0].Name),
		"the deadline":       `{"spec":{"activeDeadlineSeconds":1}}`,
		"a selected label":   fmt.Sprintf(`{"metadata":{"labels":{%q:null}}}`, workloads.SetLabel),
		"an annotation":      `{"metadata":{"annotations":{"note":"x"}}}`,
		"a finalizer":        `{"metadata":{"finalizers":["example.com/hold"]}}`,
		"the loss of owners": `{"metadata":{"ownerReferences":[` + disown + `]}}`,
		"another Deployment": surge(owner("Deployment", "other")),
		"another kind":       surge(owner("StatefulSet", "app")),
	} {
		require.ErrorContains(t, tryOnPod(t, account, pod, patch), "doks-autoscaler may", what)
		require.NoError(t, tryOnPod(t, c.Client, pod, patch), "the policy must hold for no other user: %s", what)
	}
}

func TestTheAccountChangesOfANodeOnlyTheCordonAndTheMarks(t *testing.T) {
	_, account, pod := confined(t)
	try := func(edit func(*corev1.Node)) error {
		return kube.RetryOnRace(func() error {
			node, err := account.CoreV1().Nodes().Get(t.Context(), pod.Spec.NodeName, metav1.GetOptions{})
			require.NoError(t, err)
			edit(node)
			_, err = account.CoreV1().
				Nodes().
				Update(t.Context(), node, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
			return err
		})
	}
	taint := func(key string, effect corev1.TaintEffect) func(*corev1.Node) {
		return func(node *corev1.Node) {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: effect})
		}
	}
	annotate := func(key string) func(*corev1.Node) {
		return func(node *corev1.Node) { metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, "x") }
	}
	for what, edit := range map[string]func(*corev1.Node){
		"the cordon":             func(node *corev1.Node) { node.Spec.Unschedulable = true },
		"our label":              func(node *corev1.Node) { node.Labels[corev1.LabelNodeExcludeBalancers] = doksnode.ExcludedByMove },
		"our annotation":         annotate(doksnode.Move),
		"our taint":              taint(doksnode.TaintDraining, corev1.TaintEffectNoSchedule),
		"the autoscaler's taint": taint(doksnode.TaintToBeDeleted, corev1.TaintEffectNoSchedule),
		"the autoscaler's soft taint": taint("DeletionCandidateOfClusterAutoscaler",
			corev1.TaintEffectPreferNoSchedule),
	} {
		require.NoError(t, try(edit), what)
	}
	for what, edit := range map[string]func(*corev1.Node){
		"a label":             func(node *corev1.Node) { node.Labels["team"] = "x" },
		"the pool's label":    func(node *corev1.Node) { delete(node.Labels, harness.PoolLabel) },
		"an annotation":       annotate("note"),
		"a taint":             taint("team", corev1.TaintEffectNoSchedule),
		"a taint that evicts": taint(doksnode.TaintDraining, corev1.TaintEffectNoExecute),
	} {
		require.ErrorContains(t, try(edit), "doks-autoscaler may", what)
	}
}

func TestALoneReplicaSurgesAndIsGivenBackUnderThePolicy(t *testing.T) {
	t.Parallel()
	r := newReader(t, func(cloud *harness.Cloud) {
		cloud.AddSystemPool()
		cloud.AddPool(dokstest.PoolSpec{Name: "web", Count: 1, Tags: harness.Tags("enabled:true", "max:2")})
	})
	r.install()
	r.Deploy(harness.Pods{Name: "app", Count: 1})
	r.WaitForPods("app", 1)
	original := r.RunningPods("app")[0]
	isSurged := func() bool {
		pod, err := r.Client.CoreV1().Pods(original.Namespace).Get(t.Context(), original.Name, metav1.GetOptions{})
		require.NoError(t, err)
		return metav1.HasAnnotation(pod.ObjectMeta, doksnode.Replaced)
	}
	r.HoldReadiness("app")
	r.run("kubectl annotate node " + original.Spec.NodeName + " " + doksnode.Replace + "=true")
	r.daemon.WaitFor("the surge", isSurged)
	r.run("doks-autoscaler pause")
	r.daemon.WaitFor("the pod to be given back", func() bool { return !isSurged() })
	r.daemon.WaitFor("the cordon to be lifted", func() bool {
		return r.run("kubectl get node "+original.Spec.NodeName+" -o jsonpath={.spec.unschedulable}") == ""
	})
	assert.NotContains(t, r.daemon.Log(), "ValidatingAdmissionPolicy")
}
