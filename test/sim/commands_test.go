package sim_test

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/cli/operator"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
)

// command runs one of ours on the world, as its administrator would. No word may need quotes.
func (w *scene) command(line string) string {
	w.t.Helper()
	root := &cobra.Command{Use: "doks-autoscaler", SilenceErrors: true, SilenceUsage: true}
	root.AddCommand(operator.CommandsThrough(survey.Options{
		Config:    nodepools.Config{ClusterID: dokstest.ClusterID, Token: dokstest.Token, URL: dokstest.URL},
		Connect:   func(kube.Options) (*kube.Connection, error) { return w.Admin(), nil },
		Transport: w.Cloud.Transport(),
	})...)
	var out, warnings bytes.Buffer
	root.SetArgs(strings.Fields(strings.TrimPrefix(line, root.Use)))
	root.SetOut(&out)
	root.SetErr(&warnings)
	require.NoError(w.t, root.ExecuteContext(w.t.Context()), "%s\n%s", line, &warnings)
	return out.String()
}

func ask[T any](w *scene, line string) (answer T) {
	w.t.Helper()
	require.NoError(w.t, json.Unmarshal([]byte(w.command(line+" -o json")), &answer))
	return answer
}

// follow pastes some commands, and applies some edits as Kustomize and Argo CD would.
func (w *scene) follow(commands []string, edits []advice.Edit) {
	w.t.Helper()
	for _, line := range commands {
		w.Note("%s", line)
		w.command(line)
	}
	client := w.Admin().Client
	for _, edit := range edits {
		w.Note("%s is edited", edit.Workload)
		patch, err := yaml.YAMLToJSON([]byte(edit.YAML))
		require.NoError(w.t, err)
		request := client.AppsV1().RESTClient().Patch(types.StrategicMergePatchType)
		if edit.Kind == "PodDisruptionBudget" {
			request = client.PolicyV1().RESTClient().Patch(types.StrategicMergePatchType)
		}
		request = request.Namespace(edit.Namespace).
			Resource(strings.ToLower(edit.Kind) + "s").
			Name(edit.Name).
			Body(patch)
		require.NoError(w.t, request.Do(w.t.Context()).Error())
	}
}

// monthly returns what the targets of all pools cost.
func (w *scene) monthly() (dollars float64) {
	const cappedHours = 672
	for _, pool := range w.Cloud.Pools() {
		state := pool.State()
		dollars += float64(state.Target) * state.Size.HourlyPrice * cappedHours
	}
	return dollars
}

func (w *scene) labelNamespace(name, key, value string) {
	w.t.Helper()
	namespaces := w.Admin().Client.CoreV1().Namespaces()
	namespace, err := namespaces.Get(w.t.Context(), name, metav1.GetOptions{})
	require.NoError(w.t, err)
	namespace.Labels[key] = value
	_, err = namespaces.Update(w.t.Context(), namespace, metav1.UpdateOptions{})
	require.NoError(w.t, err)
}
