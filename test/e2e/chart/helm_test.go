//go:build e2e

package chart

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"
	"sigs.k8s.io/yaml"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

// name is that of the release, its namespace and most of its objects.
const name = "doks-autoscaler"

func tool(t *testing.T, program string, args ...string) (string, error) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Skipf("needs %s in PATH: run make e2e", program)
	}
	out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	return string(out), err
}

func mustRun(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := tool(t, program, args...)
	require.NoError(t, err, out)
	return out
}

// chartArgs are Helm's arguments for our release, with the required values and then the given ones.
func chartArgs(t *testing.T, verb string, values ...string) []string {
	t.Helper()
	args := []string{
		verb,
		name,
		filepath.Join(harness.Root(), "charts", name),
		"--namespace",
		name,
		"--set",
		"image.repository=registry.invalid/" + name,
		"--values",
		harness.WriteFile(t, "token.yaml", "token: {value: "+dokstest.Token+"}"),
	}
	for _, value := range values {
		args = append(args, "--set", value)
	}
	return args
}

func render(t *testing.T, values ...string) []*unstructured.Unstructured {
	t.Helper()
	return decode(t, mustRun(t, "helm", append(chartArgs(t, "template", values...), "--kube-version=1.36.0")...))
}

func decode(t *testing.T, manifests string) []*unstructured.Unstructured {
	t.Helper()
	var objects []*unstructured.Unstructured
	reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(manifests)))
	for {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return objects
		}
		require.NoError(t, err)
		object := &unstructured.Unstructured{}
		require.NoError(t, yaml.UnmarshalStrict(document, &object.Object))
		if len(object.Object) > 0 {
			objects = append(objects, object)
		}
	}
}

// cluster is a control plane with what the tests need to install into it.
type cluster struct {
	*harness.Cluster
	t *testing.T
}

func startCluster(t *testing.T, options harness.ClusterOptions) cluster {
	t.Helper()
	return cluster{Cluster: harness.StartCluster(t, options), t: t}
}

// deploy installs or upgrades the release. The values of earlier calls do not carry over.
func (c cluster) deploy(values ...string) string {
	c.t.Helper()
	return mustRun(
		c.t,
		"helm",
		append(
			chartArgs(c.t, "upgrade", values...),
			"--install",
			"--create-namespace",
			"--kubeconfig",
			c.Kubeconfig,
		)...)
}

func (c cluster) deployment() *appsv1.Deployment {
	c.t.Helper()
	deployment, err := c.Client.AppsV1().Deployments(name).Get(c.t.Context(), name, metav1.GetOptions{})
	require.NoError(c.t, err)
	return deployment
}

// resources returns a function that gives the client for an object's kind and namespace.
func (c cluster) resources() func(*unstructured.Unstructured) dynamic.ResourceInterface {
	c.t.Helper()
	groups, err := restmapper.GetAPIGroupResources(c.Client.Discovery())
	require.NoError(c.t, err)
	mapper := restmapper.NewDiscoveryRESTMapper(groups)
	client := dynamic.NewForConfigOrDie(c.Config)
	return func(object *unstructured.Unstructured) dynamic.ResourceInterface {
		mapping, err := mapper.RESTMapping(object.GroupVersionKind().GroupKind())
		require.NoError(c.t, err)
		if mapping.Scope.Name() == meta.RESTScopeNameRoot {
			return client.Resource(mapping.Resource)
		}
		return client.Resource(mapping.Resource).Namespace(object.GetNamespace())
	}
}

// create creates the objects of a file below the repository's root, refusing unknown fields.
func (c cluster) create(file string) {
	c.t.Helper()
	data, err := os.ReadFile(filepath.Join(harness.Root(), file))
	require.NoError(c.t, err)
	resource := c.resources()
	for _, object := range decode(c.t, string(data)) {
		_, err := resource(
			object,
		).Create(c.t.Context(), object, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
		require.NoError(c.t, err)
	}
}
