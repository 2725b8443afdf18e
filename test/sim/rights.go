package sim

import (
	"net/http"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

const accessReviews = "selfsubjectaccessreviews"

// chartRights returns what the chart grants, as in "create pods/eviction".
func chartRights(surge bool) map[string]bool {
	rights := map[string]bool{"patch pods": surge}
	grant := func(verbs, resources string) {
		for verb := range strings.FieldsSeq(verbs) {
			for resource := range strings.FieldsSeq(resources) {
				rights[verb+" "+resource] = true
			}
		}
	}
	grant("list watch", "namespaces persistentvolumeclaims persistentvolumes services poddisruptionbudgets")
	grant("list watch", "daemonsets replicasets statefulsets jobs horizontalpodautoscalers")
	grant("list watch", "csidrivers csinodes csistoragecapacities storageclasses volumeattachments")
	grant("list watch", "mutatingwebhookconfigurations validatingwebhookconfigurations podtemplates")
	grant("get list watch", "nodes pods")
	grant("update patch", "nodes")
	grant("create", "pods pods/eviction")
	grant("create patch", "events")
	grant("list", "deployments")
	grant("get create update", "configmaps leases")
	return rights
}

// Allow grants the daemon rights, as in "patch pods".
func (w *World) Allow(rights ...string) {
	defer w.disturb("the daemon may %v", rights)()
	for _, right := range rights {
		w.rights[right] = true
	}
}

// Deny takes rights from the daemon, as in "create pods/eviction". It also ends the watches that need them.
func (w *World) Deny(rights ...string) {
	defer w.disturb("the daemon may not %v", rights)()
	for _, right := range rights {
		w.rights[right] = false
		if resource, ok := strings.CutPrefix(right, "watch "); ok {
			w.kinds[resource].endStreams(func(s *stream) bool { return s.process != nil })
		}
	}
}

func (w *World) authorize(req *request) error {
	right := req.verb + " " + req.resource
	switch {
	case req.process == nil:
		return nil
	case right == "create pods" && !req.dryRun:
		w.violate("dry runs only", "the daemon tried to create a pod")
	case w.rights[right]:
		return nil
	}
	return refusal(http.StatusForbidden, "forbidden: the ServiceAccount cannot "+right)
}

func (w *World) reviewAccess(req *request) (runtime.Object, error) {
	review, err := decode[*authorizationv1.SelfSubjectAccessReview](req)
	if err != nil {
		return nil, err
	}
	if asked := review.Spec.ResourceAttributes; asked != nil {
		right := strings.TrimSuffix(asked.Verb+" "+asked.Resource+"/"+asked.Subresource, "/")
		review.Status.Allowed = req.process == nil || w.rights[right]
	}
	return review, nil
}
