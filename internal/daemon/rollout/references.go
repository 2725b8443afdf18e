package rollout

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// configMapsOf returns the sorted names of the ConfigMaps that a pod mounts or takes variables from.
func configMapsOf(pod *corev1.PodSpec) []string {
	var names []string
	for _, volume := range pod.Volumes {
		for _, source := range configMapsIn(volume) {
			names = append(names, source.Name)
		}
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, source := range container.EnvFrom {
			if source.ConfigMapRef != nil {
				names = append(names, source.ConfigMapRef.Name)
			}
		}
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
				names = append(names, from.ConfigMapKeyRef.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func configMapsIn(volume corev1.Volume) []corev1.ConfigMapProjection {
	var sources []corev1.ConfigMapProjection
	if plain := volume.ConfigMap; plain != nil {
		sources = append(sources, corev1.ConfigMapProjection{
			LocalObjectReference: plain.LocalObjectReference,
			Items:                plain.Items,
		})
	}
	if volume.Projected != nil {
		for _, source := range volume.Projected.Sources {
			if source.ConfigMap != nil {
				sources = append(sources, *source.ConfigMap)
			}
		}
	}
	return sources
}

// entry is one key of a ConfigMap.
type entry struct{ configMap, key string }

// entriesAt returns the entries that could be mounted as the given file.
func entriesAt(pod *corev1.PodSpec, file string) []entry {
	var entries []entry
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, mount := range container.VolumeMounts {
			// The container's working directory is the root.
			rest, below := strings.CutPrefix(path.Join("/", file)+"/", path.Join("/", mount.MountPath)+"/")
			index := slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
			if below && index >= 0 {
				entries = append(entries, entriesIn(pod.Volumes[index], path.Join(mount.SubPath, rest))...)
			}
		}
	}
	return entries
}

func entriesIn(volume corev1.Volume, file string) []entry {
	var entries []entry
	for _, source := range configMapsIn(volume) {
		if len(source.Items) == 0 {
			entries = append(entries, entry{source.Name, file})
		}
		for _, item := range source.Items {
			if path.Clean(item.Path) == file {
				entries = append(entries, entry{source.Name, item.Key})
			}
		}
	}
	return entries
}
