package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/prometheus"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/recording"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
)

// source is where a command has its cluster from: the two APIs, or a recording.
type source struct {
	*survey.Cluster
	advice.Invocation
	// session is nil for a recording.
	session *survey.Session
	// namespace is the one that a pod's name is looked up in.
	namespace string
}

// bindReader is [target.bind] for a command that can answer from a recording.
func (t *target) bindReader(cmd *cobra.Command, run func(context.Context, source, []string) error) {
	var from string
	t.options.NeedsKubernetes = true
	cmd.Flags().StringVar(&from, "from", "", "answer from the recording in this `FILE`, with no cluster and no token")
	t.bind(cmd, func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("from") {
			s, err := t.recorded(cmd, from)
			if err != nil {
				return err
			}
			ctx, cancel := t.limit(cmd.Context())
			defer cancel()
			return run(ctx, s, args)
		}
		return t.within(cmd, func(ctx context.Context, session *survey.Session) error {
			c, err := session.ReadCluster(ctx)
			if err != nil {
				return err
			}
			return run(
				ctx,
				source{Cluster: c, Invocation: t.invocation(session), session: session, namespace: c.Kube.Namespace},
				args,
			)
		})
	})
}

func (t *target) recorded(cmd *cobra.Command, path string) (source, error) {
	isNamespace := func(flag string) bool { return strings.HasPrefix(flag, "--namespace=") }
	conflicting := slices.DeleteFunc(t.givenFlags(), isNamespace)
	for _, name := range []string{"prometheus", "watch"} {
		if cmd.Flags().Changed(name) {
			conflicting = append(conflicting, "--"+name)
		}
	}
	if len(conflicting) > 0 {
		name, _, _ := strings.Cut(conflicting[0], "=")
		return source{}, fmt.Errorf("--from reads a file in place of a cluster, so leave out %s", name)
	}
	if path == "" {
		return source{}, errors.New("--from needs the path of a recording")
	}
	r, err := recording.Read(path)
	if err != nil {
		return source{}, err
	}
	// A command that is pasted must not reach whichever cluster happens to be current.
	s := source{
		Cluster:    r.Open(),
		Invocation: advice.Invocation{From: path, Flags: []string{"--cluster=" + r.Cluster.ID}},
		namespace:  t.options.Kube.Namespace,
	}
	if s.namespace == "" {
		s.namespace = metav1.NamespaceDefault
	}
	return s, nil
}

// prometheusFlag is the flag --prometheus.
type prometheusFlag struct{ url string }

func (f *prometheusFlag) bind(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.url, "prometheus", "",
		"take real usage from the Prometheus at this `URL`, with a token in $"+prometheus.TokenEnv+
			" if it needs one (default: one that runs in the cluster, else the daemon's record)")
}

// read adds real usage to a cluster, and warns if a source of it has failed.
func (f *prometheusFlag) read(
	ctx context.Context,
	cmd *cobra.Command,
	session *survey.Session,
	c *survey.Cluster,
) error {
	var given *prometheus.Server
	if f.url != "" {
		var err error
		if given, err = prometheus.At(f.url); err != nil {
			return err
		}
	}
	session.ReadUsage(ctx, c, given)
	if c.Usage.Problem != "" {
		warn(cmd, c.Usage.Problem)
	}
	return nil
}
