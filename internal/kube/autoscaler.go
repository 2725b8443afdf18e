package kube

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// AutoscalersClient reaches the autoscaler's cluster. Unlike kubectl, that needs a flag or a pod.
func AutoscalersClient(kubeconfig string) (kubernetes.Interface, error) {
	if kubeconfig == "" && !InPod() {
		return nil, errors.New("this is not a pod, so pass --kubeconfig")
	}
	conn, err := Connect(Options{Kubeconfig: kubeconfig})
	if err != nil {
		return nil, err
	}
	return conn.Client, nil
}

// NodeLister lists that cluster's Nodes. It connects when called, as most starts never need it.
func NodeLister(kubeconfig string) func(context.Context, metav1.ListOptions) (*corev1.NodeList, error) {
	return func(ctx context.Context, options metav1.ListOptions) (*corev1.NodeList, error) {
		client, err := AutoscalersClient(kubeconfig)
		if err != nil {
			return nil, err
		}
		return client.CoreV1().Nodes().List(ctx, options)
	}
}
