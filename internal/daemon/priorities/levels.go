package priorities

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// Reader applies the ConfigMap as the priority expander does, whether it is ours or is kept by hand.
type Reader struct{ ConfigMaps typedv1.ConfigMapInterface }

// Levels sorts node groups by their ids into priorities, the highest first. It leaves out those that no rule
// matches, unless that is all of them. Without a ConfigMap that parses, all have one priority.
func (r Reader) Levels(ctx context.Context, ids []string) ([][]string, error) {
	// The autoscaler needs the right to list, but not that to get.
	list, err := r.ConfigMaps.List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + configMapName})
	if err != nil {
		return nil, fmt.Errorf("cannot read the ConfigMap %s: %w", configMapName, err)
	}
	var patterns map[int][]string
	if len(list.Items) == 0 || yaml.Unmarshal([]byte(list.Items[0].Data[dataKey]), &patterns) != nil {
		return [][]string{ids}, nil
	}
	var levels [][]string
	rest := slices.Clone(ids)
	for _, priority := range slices.Backward(slices.Sorted(maps.Keys(patterns))) {
		var level []string
		for _, pattern := range patterns[priority] {
			rule, err := regexp.Compile(pattern)
			if err != nil {
				return [][]string{ids}, nil // the priority expander ignores the whole ConfigMap too
			}
			rest = slices.DeleteFunc(rest, func(id string) bool {
				if rule.MatchString(id) {
					level = append(level, id)
				}
				return slices.Contains(level, id)
			})
		}
		if len(level) > 0 && priority >= lowest {
			levels = append(levels, level)
		}
	}
	if len(levels) == 0 {
		return [][]string{ids}, nil
	}
	return levels, nil
}
