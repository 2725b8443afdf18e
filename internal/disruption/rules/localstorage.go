package rules

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// LocalStorage keeps a pod that has data on its node. The autoscaler overlooks that on a system pod, so there it only
// stops a saving.
const LocalStorage Cause = "local_storage"

func localStorage() Rule {
	const remedy = "name the volume in its workload's pod annotation " + doksnode.SafeLocalVolumes +
		" if the data may be lost"
	return Rule{Cause: LocalStorage, Remedy: remedy, Blocks: always, Pod: func(c Case, pod *cluster.Pod) *Blocker {
		if !c.SkipLocalStorage || isSafeToEvict(pod) || c.isSystemPod(pod) && c.Removal != ForSaving {
			return nil
		}
		for _, name := range drain.LocalVolumes(pod) {
			if !c.mayLose(pod, name) {
				return byPod(pod, "keeps data on the node, in the volume "+name)
			}
		}
		return nil
	}}
}

// mayLose reports whether a local volume may go with its node. An emptyDir has nothing in it if its pod has never
// started. A repair leaves it to the budget of an operator's agent to protect what that has on the node.
func (c Case) mayLose(pod *cluster.Pod, volume string) bool {
	unused := c.Removal != ByAutoscaler && pod.Broken() && cluster.HasNotStarted(pod.Pod)
	return slices.Contains(strings.Split(pod.Annotations[doksnode.SafeLocalVolumes], ","), volume) ||
		isEmptyDir(pod, volume) &&
			(c.DeleteEmptyDirData || unused || tagCovers(c.Offering.EvictsLocalStorage, pod, volume)) ||
		pod.PerNode && c.Removal == ForRepair
}

// tagCovers reports whether a value of the tag evict-local-storage lets one of a pod's emptyDirs be lost.
func tagCovers(tag pooltags.LocalStorage, pod *cluster.Pod, emptyDir string) bool {
	if tag != pooltags.EvictTemporary {
		return tag == pooltags.EvictAll
	}
	var paths []string
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, mount := range container.VolumeMounts {
			if mount.Name == emptyDir {
				paths = append(paths, mount.MountPath)
			}
		}
	}
	return len(paths) > 0 && !slices.ContainsFunc(paths, func(mountPath string) bool { return !isTemporary(mountPath) })
}

// TagToEvict returns the narrowest value of the tag evict-local-storage that covers all that a pod has on its node's
// disk. That is none if it has a hostPath.
func TagToEvict(pod *cluster.Pod) pooltags.LocalStorage {
	for _, tag := range []pooltags.LocalStorage{pooltags.EvictTemporary, pooltags.EvictAll} {
		if !slices.ContainsFunc(drain.LocalVolumes(pod), func(name string) bool {
			return !isEmptyDir(pod, name) || !tagCovers(tag, pod, name)
		}) {
			return tag
		}
	}
	return pooltags.EvictNone
}

func isEmptyDir(pod *cluster.Pod, volume string) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.Name == volume && v.EmptyDir != nil
	})
}

func isTemporary(mountPath string) bool {
	dir := path.Join("/", mountPath) + "/"
	return slices.ContainsFunc([]string{"/tmp/", "/var/tmp/", "/run/", "/var/run/"}, func(root string) bool {
		return strings.HasPrefix(dir, root)
	})
}
