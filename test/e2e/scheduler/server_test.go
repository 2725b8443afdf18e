//go:build e2e

package scheduler_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/view"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

// hold is the scheduling gate of a newcomer, and the finalizer of a claim or volume that is being deleted.
const hold = "example.com/hold"

// server is an API server that holds one scenario at a time. No controller runs, so nothing changes by itself.
type server struct {
	*harness.Cluster
	version string
	// features is set if the server keeps a node's declared features.
	features bool
}

func startServer(t *testing.T) *server {
	t.Helper()
	s := &server{Cluster: harness.StartCluster(t, harness.ClusterOptions{APIServerOnly: true, APIServerArgs: []string{
		// A scheduler's first lists could otherwise come from a cache that is behind.
		"--watch-cache=false",
		// No controller would remove the finalizers that this plugin adds.
		"--disable-admission-plugins=StorageObjectInUseProtection",
	}})}
	// The server warns of odd specs, which the scenarios have on purpose.
	s.Config.WarningHandler = rest.NoWarnings{}
	s.Client = kubernetes.NewForConfigOrDie(s.Config)
	version, err := s.Client.Discovery().ServerVersion()
	require.NoError(t, err)
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "trial"},
		Status:     corev1.NodeStatus{DeclaredFeatures: []string{restartFeature}},
	}
	node, err = s.Client.CoreV1().
		Nodes().
		Create(t.Context(), node, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	require.NoError(t, err)
	s.version = version.GitVersion
	s.features = len(node.Status.DeclaredFeatures) > 0
	create(t, s.Client.NodeV1().RuntimeClasses(), &nodev1.RuntimeClass{
		ObjectMeta: metav1.ObjectMeta{
			Name: runtimeClass,
		},
		Handler:  runtimeClass,
		Overhead: &nodev1.Overhead{PodFixed: resources("cpu", "500m", "memory", "512Mi")},
	})
	return s
}

// client is a typed client of client-go.
type client[T metav1.Object] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
	Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error)
}

// create stores an object until the test ends. If the object has a deletion time, its deletion is begun and held up.
func create[T metav1.Object](t *testing.T, api client[T], object T) T {
	t.Helper()
	name := object.GetName()
	deleting := object.GetDeletionTimestamp() != nil
	if deleting {
		object.SetFinalizers([]string{hold})
	}
	stored, err := api.Create(t.Context(), object, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		require.NoError(t, api.Delete(ctx, name, *metav1.NewDeleteOptions(0)))
		if deleting {
			_, err := api.Patch(
				ctx,
				name,
				types.MergePatchType,
				[]byte(`{"metadata": {"finalizers": null}}`),
				metav1.PatchOptions{},
			)
			require.NoError(t, err)
		}
	})
	if deleting {
		require.NoError(t, api.Delete(t.Context(), name, metav1.DeleteOptions{}))
	}
	return stored
}

// load stores a scenario until the test ends. Its newcomers are behind a scheduling gate.
func (s *server) load(t *testing.T, c scenario) {
	t.Helper()
	core := s.Client.CoreV1()
	// A namespace cannot be deleted without its controller, so each scenario relabels the same ones.
	for _, namespace := range c.namespaces {
		s.CreateNamespace(namespace.Name)
		_, err := core.Namespaces().Update(t.Context(), namespace, metav1.UpdateOptions{})
		require.NoError(t, err)
	}
	for _, n := range c.nodes {
		create(t, core.Nodes(), n)
	}
	uids := map[string]types.UID{}
	for _, set := range c.replicaSets {
		uids[set.Name] = create(t, s.Client.AppsV1().ReplicaSets(set.Namespace), set).UID
	}
	for _, p := range slices.Concat(c.residents, c.newcomers) {
		fillOwners(p, uids)
		uids[p.Name] = s.createPod(t, p)
	}
	for _, claim := range c.storage.Claims {
		fillOwners(claim, uids)
		api := core.PersistentVolumeClaims(claim.Namespace)
		create(t, api, claim)
		if claim.Status.Phase != "" {
			setPhase(t, api, claim.Name, string(claim.Status.Phase))
		}
	}
	s.loadStorage(t, c)
}

func fillOwners(object metav1.Object, uids map[string]types.UID) {
	owners := object.GetOwnerReferences()
	for i := range owners {
		owners[i].UID = uids[owners[i].Name]
	}
}

func setPhase[T metav1.Object](t *testing.T, api client[T], name, phase string) {
	t.Helper()
	_, err := api.Patch(
		t.Context(),
		name,
		types.MergePatchType,
		[]byte(`{"status": {"phase": "`+phase+`"}}`),
		metav1.PatchOptions{},
		"status",
	)
	require.NoError(t, err)
}

func (s *server) createPod(t *testing.T, p *corev1.Pod) types.UID {
	t.Helper()
	if p.Spec.NodeName == "" {
		p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: hold}}
	}
	api := s.Client.CoreV1().Pods(p.Namespace)
	stored := create(t, api, p)
	if len(p.Status.ContainerStatuses) > 0 {
		stored.Status.ContainerStatuses = p.Status.ContainerStatuses
		running, err := api.UpdateStatus(t.Context(), stored, metav1.UpdateOptions{})
		require.NoError(t, err)
		running.Spec.Containers[0].Resources.Requests = resources("cpu", "100m")
		_, err = api.UpdateResize(t.Context(), p.Name, running, metav1.UpdateOptions{})
		require.NoError(t, err)
	}
	if p.Status.Phase != "" {
		setPhase(t, api, p.Name, string(p.Status.Phase))
	}
	return stored.UID
}

func (s *server) loadStorage(t *testing.T, c scenario) {
	t.Helper()
	volumes := s.Client.CoreV1().PersistentVolumes()
	storage := s.Client.StorageV1()
	for _, v := range c.storage.Volumes {
		create(t, volumes, v)
		setPhase(t, volumes, v.Name, string(v.Status.Phase))
	}
	for _, class := range c.storage.Classes {
		create(t, storage.StorageClasses(), class)
	}
	for _, node := range c.storage.CSINodes {
		create(t, storage.CSINodes(), node)
	}
	for _, attachment := range c.storage.Attachments {
		create(t, storage.VolumeAttachments(), attachment)
	}
	for _, driver := range c.storage.Drivers {
		create(t, storage.CSIDrivers(), driver)
	}
	for _, capacity := range c.storage.Capacities {
		create(t, storage.CSIStorageCapacities(capacity.Namespace), capacity)
	}
}

// snapshot reads the cluster as the commands do, so that a field which the view drops shows as a wrong verdict.
// It also returns the scenario's newcomers, in order.
func (s *server) snapshot(t *testing.T, c scenario) (snapshot *cluster.Snapshot, newcomers []*cluster.Pod) {
	t.Helper()
	o, err := view.Once(s.Client).Objects(t.Context())
	require.NoError(t, err)
	require.NotNil(t, o.Storage)
	snapshot = cluster.New(o, cluster.Options{})
	for _, wanted := range c.newcomers {
		p := snapshot.Parse(o.Pods[slices.IndexFunc(o.Pods, func(p *corev1.Pod) bool { return p.Name == wanted.Name })])
		require.Empty(t, p.Unmodelled)
		newcomers = append(newcomers, p)
	}
	return snapshot, newcomers
}
