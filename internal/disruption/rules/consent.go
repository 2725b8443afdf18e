package rules

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Consent is what the request for a repair allows beyond the rules, in the words of kubectl drain.
type Consent struct {
	DeleteEmptyDirData bool `json:"deleteEmptyDirData,omitempty"`
	Force              bool `json:"force,omitempty"`
}

const wordEmptyDirs, wordForce = "delete-emptydir-data", "force"

// ConsentOn reads the request on a Node. Its value is a list of words, and any other word allows nothing.
func ConsentOn(node *corev1.Node) Consent {
	words := strings.Fields(strings.ReplaceAll(node.Annotations[doksnode.Replace], ",", " "))
	return Consent{DeleteEmptyDirData: slices.Contains(words, wordEmptyDirs), Force: slices.Contains(words, wordForce)}
}

// Request returns the value of the annotation that asks for a repair.
func (c Consent) Request() string {
	var words []string
	if c.DeleteEmptyDirData {
		words = append(words, wordEmptyDirs)
	}
	if c.Force {
		words = append(words, wordForce)
	}
	return cmp.Or(strings.Join(words, ","), "true")
}

// Forces reports whether a pod may be evicted although it has no controller, even if it is a task.
func (c Consent) Forces(pod *cluster.Pod) bool { return c.Force && cluster.ControllerOf(pod.Pod) == "" }
