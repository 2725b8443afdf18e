package view

import (
	"context"
	"errors"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
)

// Routes returns the Services that a drain must heed. It fails only while a kind is stale, and does without one that it
// may not read.
func (v *View) Routes(ctx context.Context) (objects.Routes, error) {
	services, servicesErr := v.services(ctx)
	mutating, mutatingErr := v.mutating(ctx)
	validating, validatingErr := v.validating(ctx)
	called := sets.New[types.NamespacedName]()
	for _, configuration := range mutating {
		for _, webhook := range configuration.Webhooks {
			called.Insert(calledBy(webhook.ClientConfig))
		}
	}
	for _, configuration := range validating {
		for _, webhook := range configuration.Webhooks {
			called.Insert(calledBy(webhook.ClientConfig))
		}
	}
	routes := objects.Routes{Unknown: servicesErr != nil}
	for _, service := range services {
		if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
			routes.Balancers = append(routes.Balancers, service)
		}
		if called.Has(types.NamespacedName{Namespace: service.Namespace, Name: service.Name}) {
			routes.Webhooks = append(routes.Webhooks, service)
		}
	}
	return routes, errors.Join(
		slices.DeleteFunc([]error{servicesErr, mutatingErr, validatingErr}, apierrors.IsForbidden)...)
}

// calledBy returns the zero value for a webhook outside the cluster.
func calledBy(config admissionv1.WebhookClientConfig) types.NamespacedName {
	if config.Service == nil {
		return types.NamespacedName{}
	}
	return types.NamespacedName{Namespace: config.Service.Namespace, Name: config.Service.Name}
}

func trimService(service *corev1.Service) *corev1.Service {
	spec := &service.Spec
	trimmed := &corev1.Service{
		ObjectMeta: identity(service.ObjectMeta),
		Spec: corev1.ServiceSpec{
			Type:                  spec.Type,
			ExternalTrafficPolicy: spec.ExternalTrafficPolicy,
			Selector:              spec.Selector,
		},
	}
	trimmed.Annotations = trimMeta(
		service.ObjectMeta,
		objects.CheckInterval,
		objects.HealthyThreshold,
		objects.UnhealthyThreshold,
	).Annotations
	return trimmed
}

// A webhook's URL may hold a credential, so only its Service is kept.

func trimMutating(c *admissionv1.MutatingWebhookConfiguration) *admissionv1.MutatingWebhookConfiguration {
	trimmed := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: identity(c.ObjectMeta)}
	for _, webhook := range c.Webhooks {
		config := admissionv1.WebhookClientConfig{Service: webhook.ClientConfig.Service}
		trimmed.Webhooks = append(trimmed.Webhooks, admissionv1.MutatingWebhook{ClientConfig: config})
	}
	return trimmed
}

func trimValidating(c *admissionv1.ValidatingWebhookConfiguration) *admissionv1.ValidatingWebhookConfiguration {
	trimmed := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: identity(c.ObjectMeta)}
	for _, webhook := range c.Webhooks {
		config := admissionv1.WebhookClientConfig{Service: webhook.ClientConfig.Service}
		trimmed.Webhooks = append(trimmed.Webhooks, admissionv1.ValidatingWebhook{ClientConfig: config})
	}
	return trimmed
}
