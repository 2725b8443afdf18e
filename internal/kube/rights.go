package kube

import (
	"context"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// Right is a verb on a resource in all namespaces.
type Right struct{ Verb, Group, Resource, Subresource string }

func (r Right) String() string { return r.Verb + " " + r.Path() }

// Path names the resource as a role does.
func (r Right) Path() string { return strings.TrimSuffix(r.Resource+"/"+r.Subresource, "/") }

// MoveRights returns what a move needs beside the view.
func MoveRights() []Right {
	return []Right{
		{Verb: "create", Resource: "pods", Subresource: "eviction"},
		{Verb: "patch", Resource: "nodes"},
		{Verb: "get", Resource: "nodes"},
	}
}

// SurgeRights returns what it takes to start a lone replica's successor before that goes.
func SurgeRights() []Right {
	return []Right{{Verb: "patch", Resource: "pods"}, {Verb: "list", Group: "apps", Resource: "deployments"}}
}

// Lacking returns those of some rights that a ServiceAccount lacks. That is given as NAMESPACE:NAME, or empty for the
// client's own user.
func Lacking(
	ctx context.Context,
	client kubernetes.Interface,
	account string,
	rights []Right,
) (lacking []Right, err error) {
	for _, right := range rights {
		allowed, err := isAllowed(ctx, client, account, &authorizationv1.ResourceAttributes{
			Verb:        right.Verb,
			Group:       right.Group,
			Resource:    right.Resource,
			Subresource: right.Subresource,
		})
		if err != nil {
			return nil, err
		}
		if !allowed {
			lacking = append(lacking, right)
		}
	}
	return lacking, nil
}

func isAllowed(
	ctx context.Context,
	client kubernetes.Interface,
	account string,
	right *authorizationv1.ResourceAttributes,
) (bool, error) {
	api := client.AuthorizationV1()
	if account == "" {
		review, err := api.SelfSubjectAccessReviews().Create(ctx,
			&authorizationv1.SelfSubjectAccessReview{
				Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: right},
			}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	}
	namespace, _, _ := strings.Cut(account, ":")
	review, err := api.SubjectAccessReviews().
		Create(ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			ResourceAttributes: right,
			User:               "system:serviceaccount:" + account,
			Groups:             []string{"system:serviceaccounts", "system:serviceaccounts:" + namespace},
		}}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}
