package operator

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	k8stesting "k8s.io/client-go/testing"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/deployments"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/cli/exit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

var update = flag.Bool("update", false, "rewrite the golden files")

const (
	ourImage   = "registry.example/doks-autoscaler:v1.36.1-doks.0.1.0"
	stockImage = "registry.k8s.io/autoscaling/cluster-autoscaler:v1.33.6"
)

// world is a healthy cluster in virtual time, and a laptop with a token in its environment.
type world struct {
	*dokstest.Simulator
	t           *testing.T
	system, web *dokstest.Pool
	// kube is nil while the laptop has no kubeconfig.
	kube          *fake.Clientset
	server, stdin string
	transport     http.RoundTripper
	// plugin is how the kubeconfig signs in.
	plugin *clientcmdapi.ExecConfig
}

func inWorld(t *testing.T, test func(*world)) {
	t.Helper()
	for _, name := range append(doks.TokenVariables(), deployments.CloudConfigEnv, "POD_NAME", "NODE_NAME",
		"KUBERNETES_SERVICE_HOST") {
		t.Setenv(name, "")
	}
	t.Setenv(doks.TokenVariables()[0], dokstest.Token)
	t.Setenv("HOME", t.TempDir()) // for doctl's config
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("DIGITALOCEAN_CONTEXT", "")
	t.Setenv(apiURLEnv, dokstest.URL)
	synctest.Test(t, func(t *testing.T) {
		w := &world{Simulator: dokstest.New(), t: t, server: "https://kubernetes.invalid"}
		w.transport = w.Transport()
		w.SetDropletLimit(100, 0)
		w.system = w.AddPool(dokstest.PoolSpec{Name: "system", Count: 1})
		w.web = w.AddPool(dokstest.PoolSpec{
			Name:  "web",
			Size:  "s-4vcpu-8gb",
			Count: 3,
			Tags:  append(tags("enabled:true min:2 max:10"), "team:shop"),
		})
		test(w)
	})
}

func tags(settings string) []string {
	all := strings.Fields(settings)
	for i := range all {
		all[i] = pooltags.Prefix + all[i]
	}
	return all
}

// install gives the laptop a kubeconfig, and the cluster its Nodes and our Deployment, whose pod runs on a pool.
func (w *world) install(on *dokstest.Pool, args ...string) {
	own := deployment("doks-autoscaler", "doks-autoscaler", ourImage, 1)
	own.Labels = map[string]string{"app.kubernetes.io/name": "doks-autoscaler"}
	own.Annotations = map[string]string{"meta.helm.sh/release-name": "doks-autoscaler"}
	own.Spec.Selector = &metav1.LabelSelector{MatchLabels: own.Labels}
	own.Spec.Template.Spec.Containers[0].Args = args
	own.Spec.Template.Spec.Volumes = []corev1.Volume{
		{VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: own.Name}}},
	}
	pod := &corev1.Pod{ObjectMeta: own.ObjectMeta, Spec: corev1.PodSpec{NodeName: on.State().Nodes[0].Name}}

	w.kube = fake.NewSimpleClientset(own, pod)
	for _, pool := range w.Pools() {
		state := pool.State()
		for _, n := range state.In(dokstest.Running) {
			w.add(node(n.Name, n.ProviderID(), doksnode.LabelPoolID, state.ID, doksnode.LabelPool, state.Name))
		}
	}
}

func (w *world) add(objects ...runtime.Object) {
	for _, object := range objects {
		require.NoError(w.t, w.kube.Tracker().Add(object))
	}
}

func (w *world) editDeployment(namespace, name string, change func(*appsv1.Deployment)) {
	client := w.kube.AppsV1().Deployments(namespace)
	d, err := client.Get(w.t.Context(), name, metav1.GetOptions{})
	require.NoError(w.t, err)
	change(d)
	_, err = client.Update(w.t.Context(), d, metav1.UpdateOptions{})
	require.NoError(w.t, err)
}

func (w *world) editOwn(change func(*appsv1.Deployment)) {
	w.editDeployment("doks-autoscaler", "doks-autoscaler", change)
}

func node(name, providerID string, labelPairs ...string) *corev1.Node {
	n := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}},
		Spec:       corev1.NodeSpec{ProviderID: providerID},
	}
	n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	for i := 0; i < len(labelPairs); i += 2 {
		n.Labels[labelPairs[i]] = labelPairs[i+1]
	}
	return n
}

func deployment(namespace, name, image string, replicas int32) *appsv1.Deployment {
	d := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas},
	}
	d.Spec.Template.Spec.Containers = []corev1.Container{{Name: "autoscaler", Image: image}}
	return d
}

// cloudConfig writes a cloud config, and names it in the environment.
func (w *world) cloudConfig(text string) {
	path := filepath.Join(w.t.TempDir(), "cloud.yaml")
	require.NoError(w.t, os.WriteFile(path, []byte(text), 0o600))
	w.t.Setenv(deployments.CloudConfigEnv, path)
}

func (w *world) connect(options kube.Options) (*kube.Connection, error) {
	if w.kube == nil {
		return nil, kube.ErrNoConfig
	}
	return &kube.Connection{
		Config:    &rest.Config{Host: w.server, ExecProvider: w.plugin},
		Client:    w.kube,
		Namespace: options.Namespace,
	}, nil
}

type result struct {
	stdout, stderr string
	status         exit.Status
}

func (w *world) exec(ctx context.Context, args ...string) result {
	var stdout, stderr bytes.Buffer
	root := &cobra.Command{Use: "doks-autoscaler", SilenceErrors: true, SilenceUsage: true}
	root.AddCommand(CommandsThrough(survey.Options{Connect: w.connect, Transport: w.transport})...)
	root.SetArgs(args)
	root.SetIn(strings.NewReader(w.stdin))
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	err := root.ExecuteContext(ctx)
	status, silent := errors.AsType[exit.Status](err)
	if err != nil && !silent {
		status = exit.Failure
		fmt.Fprintln(&stderr, "Error:", err)
	}
	return result{stdout.String(), stderr.String(), status}
}

// run runs a command line on the sample cluster.
func (w *world) run(line string) result {
	return w.exec(w.t.Context(), append(strings.Fields(line), "--cluster="+dokstest.ClusterName)...)
}

func (w *world) succeed(line string) result {
	w.t.Helper()
	r := w.run(line)
	require.Zero(w.t, r.status, r.stdout+r.stderr)
	return r
}

// paste runs a printed command of ours, as a shell splits it.
func (w *world) paste(command string) {
	w.t.Helper()
	out, err := exec.CommandContext(w.t.Context(), "sh", "-c", `printf '%s\0' `+command).Output()
	require.NoError(w.t, err)
	words := strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00")
	require.Equal(w.t, "doks-autoscaler", words[0])
	r := w.exec(w.t.Context(), words[1:]...)
	require.Zero(w.t, r.status, "%s\n%s", command, r.stderr)
}

func (w *world) golden(name, got string) {
	w.t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		require.NoError(w.t, os.MkdirAll(filepath.Dir(path), 0o750))
		require.NoError(w.t, os.WriteFile(path, []byte(got), 0o600))
	}
	want, err := os.ReadFile(path)
	require.NoError(w.t, err)
	assert.Equal(w.t, string(want), got, "if the change is meant, run go test with -update")
}

// withoutTempDir makes text that names the cloud config the same in every run.
func (w *world) withoutTempDir(text string) string {
	if path := os.Getenv(deployments.CloudConfigEnv); path != "" {
		return strings.ReplaceAll(text, output.Command(path), filepath.Base(path))
	}
	return text
}

// sibling adds a pool as the provider creates it for web.
func (w *world) sibling(size string, count int) *dokstest.Pool {
	spec := family.Sibling(doks.Pool{ID: w.web.ID(), Name: "web"}, size)
	return w.AddPool(dokstest.PoolSpec{Name: spec.Name, Size: size, Count: count, Tags: spec.Tags})
}

func (w *world) answerReviews(allowed bool) {
	w.kube.PrependReactor("create", "subjectaccessreviews", func(k8stesting.Action) (bool, runtime.Object, error) {
		return true, &authorizationv1.SubjectAccessReview{
			Status: authorizationv1.SubjectAccessReviewStatus{Allowed: allowed},
		}, nil
	})
}
