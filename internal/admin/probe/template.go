package probe

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodetemplate"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

func (p *Probe) compareTemplate(ctx context.Context) error {
	pool, err := p.settled(ctx)
	if err != nil {
		return err
	}
	fromAPI, err := p.API.Template(ctx, p.DOKS.ID, p.name)
	pool.Labels = nil // the node came before them
	predicted, _ := nodetemplate.Build(nodetemplate.Sources{
		Pool:           pool,
		Template:       fromAPI,
		Size:           p.Size,
		Region:         p.DOKS.Region,
		Version:        p.DOKS.Version,
		MaxPodsPerNode: p.DOKS.MaxPodsPerNode,
		PluginsOff:     p.DOKS.PluginsOff,
	})
	switch {
	case doks.KindOf(err).Unknown():
		p.cannotTell(TemplateEndpoint, "it did not answer")
	case err != nil:
		p.saw(
			TemplateEndpoint,
			Covered,
			"refused",
			"it does not serve a pool without auto_scale, so templates come from the size list",
		)
	case predicted != nil && fromAPI.Allocatable.MilliCPU < predicted.Status.Allocatable.Cpu().MilliValue():
		p.saw(TemplateEndpoint, Covered, "net", "it subtracts the system pods from a node's allocatable resources")
	default:
		p.saw(TemplateEndpoint, Covered, "gross", "it reports a node's full allocatable resources")
	}

	client := p.KubernetesIfMeant(ctx)
	if client == nil || predicted == nil || len(pool.Nodes) == 0 {
		p.cannotTell(TemplateAgainst, "it needs Kubernetes; pass --kubeconfig or --context")
		return nil
	}
	var node *corev1.Node
	err = poll(ctx, p.boot+time.Minute, func() (bool, error) {
		list, err := client.CoreV1().
			Nodes().
			List(ctx, metav1.ListOptions{LabelSelector: doksnode.LabelPoolID + "=" + pool.ID})
		if err == nil && len(list.Items) > 0 {
			node = &list.Items[0]
		}
		return node != nil, err
	})
	if err != nil {
		p.cannotTell(TemplateAgainst, "its Node did not appear, or cannot be read")
		return ctx.Err()
	}
	if wrong := overstated(predicted, node); len(wrong) > 0 {
		p.saw(
			TemplateAgainst,
			Uncovered,
			"overstates",
			"a first node may be bought for a pod that it cannot take: "+strings.Join(
				wrong,
				"; ",
			)+"; please report this",
		)
	} else {
		p.saw(TemplateAgainst, Covered, "holds", "the Node has all the room and the labels that the template promised")
	}
	return nil
}

// overstated names no value of a label, as those hold ids and names.
func overstated(predicted, node *corev1.Node) (wrong []string) {
	for _, name := range slices.Sorted(maps.Keys(predicted.Status.Allocatable)) {
		if promised, has := predicted.Status.Allocatable[name], node.Status.Allocatable[name]; promised.Cmp(has) > 0 {
			wrong = append(wrong, fmt.Sprintf("%s is %s, not %s", name, &has, &promised))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(predicted.Labels)) {
		if predicted.Labels[key] != node.Labels[key] &&
			!slices.Contains([]string{corev1.LabelHostname, doksnode.LabelNodeID, taintKey}, key) {
			wrong = append(wrong, "the label "+key+" differs")
		}
	}
	return wrong
}
