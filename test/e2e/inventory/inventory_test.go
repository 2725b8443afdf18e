//go:build e2e

package inventory_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/inventory"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

func TestInventoryOfAThousandNodes(t *testing.T) {
	l := newLaptop(t)
	for i := range 10 {
		l.addPool(dokstest.PoolSpec{
			Name:  fmt.Sprintf("web-%d", i),
			Count: 99,
			Tags:  harness.Tags("enabled:true", "max:100"),
		})
	}
	l.addPool(dokstest.PoolSpec{Name: "system", Count: 3})
	l.addPool(dokstest.PoolSpec{Name: "legacy", Count: 4, AutoScale: true, MinNodes: 1, MaxNodes: 5})
	l.register(
		&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: "karp", Labels: map[string]string{"karpenter.sh/nodepool": "default"}},
		},
		&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: "by-hand"},
			Spec:       corev1.NodeSpec{ProviderID: "digitalocean://1"},
		},
		&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "metal"}, Spec: corev1.NodeSpec{ProviderID: "metal://a"}},
	)
	l.deploy("kube-system", "scaler", stockImage, 0)
	l.deploy(namespace, "ours", ourImage, 1)
	l.deploy(namespace, "shop", "shop:1", 1)

	const save = "doks-autoscaler inventory --cluster sample --save -n " + namespace
	assert.Contains(t, l.succeed(save), "Cluster sample: 1000 Nodes")
	snapshot, counts := l.saved()
	assert.Equal(t, map[inventory.Manager]int{
		inventory.ThisAutoscaler: 990,
		inventory.DOKSAutoscaler: 4,
		inventory.FixedPool:      3,
		inventory.Karpenter:      1,
		inventory.Standalone:     1,
		inventory.Unknown:        1,
	}, counts)
	assert.Equal(t, []inventory.Autoscaler{
		{Namespace: "kube-system", Name: "scaler", Version: "v1.33.6", Image: stockImage},
		{
			Namespace: namespace,
			Name:      "ours",
			Replicas:  1,
			Running:   true,
			Version:   "v1.35.2-doks.0.1.0",
			Image:     ourImage,
			Ours:      true,
		},
	}, snapshot.Autoscalers)

	l.succeed("doks-autoscaler pools set legacy --adopt --cluster sample")
	assert.Regexp(t, `doks-managed +legacy`, l.succeed("doks-autoscaler inventory --saved -n "+namespace))

	reader := l.asReader()
	out, status := reader.shell(save)
	assert.Equal(t, 2, status)
	assert.Contains(t, out, "forbidden")
	assert.Contains(t, reader.succeed(save+" --best-effort"), "Warning: cannot save")

	l.succeed(save)
	_, counts = l.saved()
	assert.Equal(t, 994, counts[inventory.ThisAutoscaler], "a second save updates the record")
}
