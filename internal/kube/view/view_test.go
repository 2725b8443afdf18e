package view_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/view"
	"github.com/doks-autoscaler/doks-autoscaler/internal/logtest"
)

func TestNoSecretIsHeldAndOnlyWhatIsAskedForIsWatched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set := &appsv1.DaemonSet{ObjectMeta: realPod(0).ObjectMeta}
		set.Spec.Template.Spec = realPod(0).Spec
		set.Spec.Template.Spec.Containers[0].Resources.Requests = nil
		meta := realPod(0).ObjectMeta
		template := set.Spec.Template
		global := metav1.ObjectMeta{Name: "data", Annotations: meta.Annotations}
		volume := &corev1.PersistentVolume{ObjectMeta: global}
		volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{VolumeAttributes: map[string]string{"password": secret}}
		client := fake.NewSimpleClientset(
			realPod(1),
			set,
			&policyv1.PodDisruptionBudget{ObjectMeta: meta},
			&corev1.Namespace{ObjectMeta: global},
			&appsv1.ReplicaSet{
				ObjectMeta: meta,
				Spec:       appsv1.ReplicaSetSpec{Template: template},
			},
			&appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Template: template}},
			&corev1.PersistentVolumeClaim{
				ObjectMeta: meta,
			},
			volume,
			&storagev1.StorageClass{ObjectMeta: global, Parameters: map[string]string{"password": secret}},
			&storagev1.CSINode{
				ObjectMeta: global,
			},
			&storagev1.CSIDriver{ObjectMeta: global},
			&storagev1.CSIStorageCapacity{ObjectMeta: meta},
			&storagev1.VolumeAttachment{
				ObjectMeta: global,
				Spec: storagev1.VolumeAttachmentSpec{
					Source: storagev1.VolumeAttachmentSource{InlineVolumeSpec: &volume.Spec},
				},
			},
		)
		v := view.New(client, logr.Discard())
		defer v.Stop()
		synctest.Wait()
		assert.Empty(t, client.Actions())

		_, err := v.Pods(t.Context())
		require.NoError(t, err)
		assert.Len(t, client.Actions(), 2, "one list and one watch")
		require.NoError(t, client.Tracker().Add(realPod(2)))
		synctest.Wait()

		o, err := v.Objects(t.Context())
		require.NoError(t, err)
		s := o.Storage
		require.Equal(t, []int{2, 1, 1, 1, 1, 1}, []int{
			len(o.Pods),
			len(o.DaemonSets),
			len(o.Budgets),
			len(o.Namespaces),
			len(o.ReplicaSets),
			len(o.StatefulSets),
		})
		require.Equal(t, []int{1, 1, 1, 1, 1, 1, 1}, []int{
			len(s.Claims),
			len(s.Volumes),
			len(s.Classes),
			len(s.CSINodes),
			len(s.Attachments),
			len(s.Drivers),
			len(s.Capacities),
		})
		held, err := json.Marshal(o)
		require.NoError(t, err)
		assert.NotContains(t, string(held), secret)
		assert.Equal(t, "100m", o.Pods[0].Spec.Containers[1].Resources.Requests.Cpu().String())
		assert.Equal(t, "100m", o.DaemonSets[0].Spec.Template.Spec.Containers[0].Resources.Limits.Cpu().String())
	})
}

func TestTheRightsOfAnEarlierReleaseAreEnoughForPodsWithoutVolumes(t *testing.T) {
	client := fake.NewSimpleClientset(realPod(1))
	client.PrependReactor("list", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		kind := action.GetResource().GroupResource()
		return !slices.Contains(
			[]string{"nodes", "pods", "daemonsets", "poddisruptionbudgets"},
			kind.Resource,
		), nil, apierrors.NewForbidden(kind, "", errors.New("no rule"))
	})
	var log logtest.Log
	watching := view.New(client, log.Logger(0))
	defer watching.Stop()
	for _, v := range []*view.View{watching, view.Once(client)} {
		o, err := v.Objects(t.Context())
		require.NoError(t, err)
		assert.Len(t, o.Pods, 1)
		assert.Nil(t, o.Storage)
	}
	assert.Eventually(
		t,
		func() bool { return len(log.Lines("pods with volume claims", "list and watch csinodes")) == 1 },
		time.Minute,
		time.Millisecond,
	)
}

func TestSaysWhenItIsStaleOrARightIsMissing(t *testing.T) {
	for want, cause := range map[string]error{
		"allow the ServiceAccount to list and watch nodes": apierrors.NewForbidden(corev1.Resource("nodes"), "",
			errors.New("no rule")),
		"the view of nodes is stale": errors.New("no route"),
	} {
		synctest.Test(t, func(t *testing.T) {
			var down atomic.Bool
			var log logtest.Log
			client := fake.NewSimpleClientset(realNode(1))
			first := watch.NewFake()
			client.PrependWatchReactor("*", func(clienttesting.Action) (bool, watch.Interface, error) {
				if down.Load() {
					return true, nil, cause
				}
				return !first.IsStopped(), first, nil
			})
			v := view.New(client, log.Logger(0))
			defer v.Stop()
			_, err := v.Nodes(t.Context())
			require.NoError(t, err)

			down.Store(true)
			time.Sleep(time.Minute)
			first.Stop()
			time.Sleep(10 * time.Minute)
			nodes, err := v.Nodes(t.Context())
			require.ErrorContains(t, err, want)
			assert.Empty(t, nodes)
			assert.Len(t, log.Lines("Warning", want), 1)

			down.Store(false)
			time.Sleep(2 * time.Minute)
			nodes, err = v.Nodes(t.Context())
			require.NoError(t, err)
			assert.Len(t, nodes, 1)
		})
	}
}

// serve returns a view of a server with that many objects, and how many watches it has been asked for.
func serve(tb testing.TB, nodes, pods int, timeout time.Duration) (*view.View, *atomic.Int32) {
	var watches atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.FormValue("watch") != "" {
			watches.Add(1)
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
			return
		}
		from, _ := strconv.Atoi(r.FormValue("continue"))
		limit, _ := strconv.Atoi(r.FormValue("limit"))
		switch path.Base(r.URL.Path) {
		case "nodes":
			writePage(w, from, limit, nodes, realNode)
		case "csinodes":
			writePage(w, from, limit, nodes, func(i int) *storagev1.CSINode {
				return workloads.CSINode(realNode(i).Name)
			})
		case "pods":
			writePage(w, from, limit, pods, constrainedPod)
		case "replicasets":
			writePage(w, from, limit, pods/2, replicaSet)
		case "persistentvolumeclaims":
			writePage(w, from, limit, pods/10, func(i int) *corev1.PersistentVolumeClaim {
				_, claim := provisioned(i)
				return claim
			})
		case "persistentvolumes":
			writePage(w, from, limit, pods/10, func(i int) *corev1.PersistentVolume {
				volume, _ := provisioned(i)
				return volume
			})
		case "volumeattachments":
			writePage(w, from, limit, pods/10, attachment)
		default:
			writePage(w, from, limit, 0, realNode)
		}
	}))
	tb.Cleanup(server.Close)
	kubeconfig := filepath.Join(tb.TempDir(), "kubeconfig")
	require.NoError(tb, os.WriteFile(kubeconfig, fmt.Appendf(
		nil,
		"{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "+
			"%q}}]}",
		server.URL,
	), 0o600))
	conn, err := kube.Connect(kube.Options{Kubeconfig: kubeconfig, Timeout: timeout})
	require.NoError(tb, err)
	client, err := conn.WatchClient()
	require.NoError(tb, err)
	v := view.New(client, logr.Discard())
	tb.Cleanup(v.Stop)
	return v, &watches
}

func writePage[T any](w http.ResponseWriter, from, limit, total int, item func(int) T) {
	page := struct {
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []T             `json:"items"`
	}{}
	for i := from; i < min(from+limit, total); i++ {
		page.Items = append(page.Items, item(i))
	}
	if from+limit < total {
		page.Metadata.Continue = strconv.Itoa(from + limit)
	}
	_ = json.NewEncoder(w).Encode(page)
}

func TestAWatchOutlastsTheRequestTimeout(t *testing.T) {
	v, watches := serve(t, 450, 0, 10*time.Millisecond)
	nodes, err := v.Nodes(t.Context())
	require.NoError(t, err)
	assert.Len(t, nodes, 450)
	assert.Never(t, func() bool { return watches.Load() > 1 }, 2*time.Second, 50*time.Millisecond)
}

// BenchmarkMemory reports the live heap that a large cluster takes.
func BenchmarkMemory(b *testing.B) {
	heap := func() float64 {
		var stats goruntime.MemStats
		goruntime.GC()
		goruntime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}
	for b.Loop() {
		before := heap()
		v, _ := serve(b, 1000, 30_000, 0)
		o, err := v.Objects(b.Context())
		require.NoError(b, err)
		require.Equal(b, []int{1000, 30_000, 15_000, 3000}, []int{
			len(o.Nodes),
			len(o.Pods),
			len(o.ReplicaSets),
			len(o.Storage.Volumes),
		})
		b.ReportMetric(heap()-before, "MiB")
	}
}
