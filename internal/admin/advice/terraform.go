package advice

import (
	"slices"
	"strconv"
	"strings"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

const defaultPoolTag = "terraform:default-node-pool"

// Terraformed reports whether Terraform owns a cluster. It tags only the first pool, so all are taken to be its own.
func Terraformed(pools []doks.Pool) bool {
	return slices.ContainsFunc(pools, func(pool doks.Pool) bool {
		return slices.ContainsFunc(pool.Tags, func(tag string) bool {
			return strings.HasPrefix(strings.ToLower(tag), "terraform:")
		})
	})
}

// Terraform returns the lines that keep the next apply from undoing a pool's settings, or from resetting its size.
func Terraform(pool doks.Pool, settings pooltags.Settings) []string {
	where := "# In the digitalocean_kubernetes_node_pool, in place of its tags, auto_scale, min_nodes and max_nodes:"
	count := "node_count"
	lifecycle := "lifecycle {"
	if slices.Contains(pool.Tags, defaultPoolTag) {
		where = "# In the node_pool block of the cluster, in place of its tags, auto_scale, min_nodes and max_nodes:"
		count = "node_pool[0].node_count"
		lifecycle = "# In the digitalocean_kubernetes_cluster itself:\n" + lifecycle
	}
	lines := []string{where, "auto_scale = false", "tags = ["}
	for _, tag := range slices.Concat(family.UsersTags(pool.Tags), settings.Tags(pooltags.AliasPrefix)) {
		lines = append(lines, "  "+strings.NewReplacer("${", "$${", "%{", "%%{").Replace(strconv.Quote(tag))+",")
	}
	return slices.Concat(lines, []string{"]"}, strings.Split(lifecycle, "\n"), []string{
		"  ignore_changes = [" + count + "]",
		"}",
	})
}
