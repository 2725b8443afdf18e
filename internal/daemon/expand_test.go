package daemon_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon"
	"github.com/doks-autoscaler/doks-autoscaler/internal/logtest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/clustertest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

const podSecret = "hunter2"

// market is a daemon with an expander, called as the autoscaler does.
type market struct {
	*daemon.Daemon
	t            *testing.T
	log          logtest.Log
	small, large *dokstest.Pool
	client       protos.CloudProviderClient
	expander     protos.ExpanderClient
}

func newMarket(t *testing.T) *market {
	sim, o := setUp(t, 1)
	m := &market{t: t}
	tags := []string{pooltags.Prefix + "enabled:true"}
	m.small = sim.AddPool(dokstest.PoolSpec{Name: "small", Size: "s-2vcpu-4gb", Count: 1, Tags: tags})
	m.large = sim.AddPool(dokstest.PoolSpec{Name: "large", Size: "s-8vcpu-16gb", Count: 1, Tags: tags})
	o.Expander = &daemon.Expander{Listen: o.Listen + "2", Cert: filepath.Join(t.TempDir(), "new", "expander.crt")}
	o.MetricsAddress, o.Log, o.Config.RefreshInterval = "127.0.0.1:0", m.log.Logger(10), new(time.Duration(0))
	// The autoscaler reads the certificate once, and may outlive a daemon.
	start(t, o).Stop()
	trust, err := credentials.NewClientTLSFromFile(o.Expander.Cert, "")
	require.NoError(t, err)
	m.Daemon = start(t, o)
	<-m.Ready()
	m.client = protos.NewCloudProviderClient(dial(t, o.Listen, insecure.NewCredentials()))
	m.expander = protos.NewExpanderClient(dial(t, o.Expander.Listen, trust))
	t.Cleanup(func() { assert.Empty(t, m.log.Lines(podSecret)) })
	return m
}

// request is for 8 pods of 1 CPU, of which a small node takes one and a large node seven.
func (m *market) request(edit func(*corev1.Pod)) *protos.BestOptionsRequest {
	var pods [][]byte
	for i := range 8 {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{
			{
				Env: []corev1.EnvVar{{Name: "PASSWORD", Value: podSecret}},
				Resources: corev1.ResourceRequirements{
					Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")},
				},
			},
		}}}
		pod.Name = fmt.Sprint(podSecret, i)
		edit(pod)
		encoded, err := pod.Marshal()
		require.NoError(m.t, err)
		pods = append(pods, encoded)
	}
	request := &protos.BestOptionsRequest{NodeBytesMap: map[string][]byte{}}
	for pool, nodes := range map[*dokstest.Pool]int32{m.small: 8, m.large: 2} {
		node, err := m.Provider().NodeGroup(pool.ID()).TemplateNodeInfo()
		require.NoError(m.t, err)
		request.NodeBytesMap[pool.ID()], err = node.Marshal()
		require.NoError(m.t, err)
		request.Options = append(request.Options, &protos.Option{
			NodeGroupId: pool.ID(),
			NodeCount:   nodes,
			PodBytes:    pods,
		})
	}
	return request
}

func plain(*corev1.Pod) {}

func (m *market) choose(request *protos.BestOptionsRequest) string {
	reply, err := m.expander.BestOptions(m.t.Context(), request)
	require.NoError(m.t, err)
	require.Len(m.t, reply.GetOptions(), 1)
	return reply.GetOptions()[0].GetNodeGroupId()
}

// order returns how many nodes were bought.
func (m *market) order(pool *dokstest.Pool, delta int32) int {
	before := pool.State().Target
	_, err := m.client.NodeGroupIncreaseSize(m.t.Context(), &protos.NodeGroupIncreaseSizeRequest{
		Id:    pool.ID(),
		Delta: delta,
	})
	require.NoError(m.t, err)
	return pool.State().Target - before
}

func (m *market) nextLoop() {
	_, err := m.client.Refresh(m.t.Context(), &protos.RefreshRequest{})
	require.NoError(m.t, err)
}

func TestTheExpanderBeginsAMix(t *testing.T) {
	m := newMarket(t)
	assert.Equal(t, m.large.ID(), m.choose(m.request(plain)))
	assert.Equal(t, 1, m.order(m.large, 2))
	assert.Len(t, m.log.Lines("Chose nodes", "1 x s-2vcpu-4gb", `"planPrice"="0.1786"`, `"runnerUpPrice"="0.2857"`), 1)
	assert.Contains(t, get(t, m.Daemon, "/metrics"), "doks_autoscaler_expander_trimmed_nodes_total 1")
}

func TestOnlyTheOrderThatFollowsAChoiceIsTrimmed(t *testing.T) {
	for name, between := range map[string]func(*market){
		"a new loop":    (*market).nextLoop,
		"another group": func(m *market) { assert.Equal(m.t, 8, m.order(m.small, 8)) },
		"another count": func(m *market) { assert.Equal(m.t, 3, m.order(m.large, 3)) },
		"the order":     func(m *market) { assert.Equal(m.t, 1, m.order(m.large, 2)) },
		"a raised min": func(m *market) {
			m.large.SetTags(pooltags.Prefix+"enabled:true", pooltags.Prefix+"min:3")
			m.nextLoop()
			m.choose(m.request(plain))
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMarket(t)
			m.choose(m.request(plain))
			between(m)
			assert.Equal(t, 2, m.order(m.large, 2))
		})
	}
}

func TestPodsWithResourceClaimsKeepTheAutoscalersCount(t *testing.T) {
	m := newMarket(t)
	assert.Equal(t, m.large.ID(), m.choose(m.request(clustertest.ResourceClaim)))
	assert.Equal(t, 2, m.order(m.large, 2))
}

func TestAFailedChoiceIsReportedAndTrimsNothing(t *testing.T) {
	for result, spoil := range map[string]func(*protos.Option){
		"failed":    func(o *protos.Option) { o.PodBytes = [][]byte{[]byte("\xff" + podSecret)} },
		"too_large": func(o *protos.Option) { o.Debug = strings.Repeat("x", 65<<20) },
	} {
		t.Run(result, func(t *testing.T) {
			m := newMarket(t)
			request := m.request(plain)
			m.choose(request)
			spoil(request.GetOptions()[0])
			_, err := m.expander.BestOptions(t.Context(), request)
			require.Error(t, err)
			require.Eventually(
				t,
				func() bool { return len(m.log.Lines("made no choice", result)) == 1 },
				time.Minute,
				time.Millisecond,
			)
			assert.Contains(
				t,
				get(t, m.Daemon, "/metrics"),
				fmt.Sprintf("expander_requests_total{result=%q} 1", result),
			)
			assert.Equal(t, 2, m.order(m.large, 2))
		})
	}
}

func TestTheExpanderTakesMoreThanGRPCsDefaultLimit(t *testing.T) {
	m := newMarket(t)
	assert.Equal(t, m.large.ID(), m.choose(
		m.request(func(pod *corev1.Pod) { pod.Spec.Containers[0].Args = []string{strings.Repeat("x", 1<<20)} }),
	))
}

func TestTheExpanderServesThisHostAlone(t *testing.T) {
	_, o := setUp(t, 1)
	o.Expander = &daemon.Expander{Listen: ":0", Cert: filepath.Join(t.TempDir(), "expander.crt")}
	_, err := daemon.Start(t.Context(), o)
	require.ErrorContains(t, err, "loopback")
}
