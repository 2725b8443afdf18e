// Package rollout restarts our own Deployment when a ConfigMap that it uses is edited outside Helm.
package rollout

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
)

// Annotation is patched onto the pod template. Its value is the hash of the ConfigMaps, a dot, and the
// Deployment's generation; the generation lets a return to earlier content roll the pods too.
const Annotation = "doks-autoscaler/configmaps"

const pollInterval = 5 * time.Second

// Options say what to watch.
type Options struct {
	Client                kubernetes.Interface
	Namespace, Deployment string
	// CloudConfigPath and CloudConfig are the file that this process runs on, and what it held at start.
	CloudConfigPath string
	CloudConfig     []byte
	Log             logr.Logger
}

// Watcher compares the ConfigMaps with what they held at start. It is not safe for concurrent use.
type Watcher struct {
	opts  Options
	start *baseline // nil until it has been read
	// handled is the last hash that the Deployment is known to have been rolled for.
	handled string
	warned  string
}

// baseline is the state that this process started from.
type baseline struct {
	names       []string
	cloudConfig []entry
	content     content
	annotation  string
	// behind is set if the cloud config was edited between its mount and our first look.
	behind bool
}

// New returns a Watcher. It makes no request.
func New(opts Options) *Watcher {
	opts.Log = opts.Log.WithValues("deployment", opts.Namespace+"/"+opts.Deployment)
	return &Watcher{opts: opts}
}

// Run calls Check until the context ends, and logs each failure once.
func (w *Watcher) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		switch err := w.Check(ctx); {
		case err == nil:
			w.warned = ""
		case ctx.Err() == nil && err.Error() != w.warned:
			w.warned = err.Error()
			w.opts.Log.Info("Warning: not rolling out ConfigMap edits", "cause", w.warned)
		}
	}, pollInterval)
}

// Check rolls the Deployment if the ConfigMaps have changed and no replica has rolled it for that yet.
func (w *Watcher) Check(ctx context.Context) error {
	if w.start == nil {
		if err := w.readBaseline(ctx); err != nil {
			return err
		}
	}
	now, err := w.read(ctx, w.start.names)
	if err != nil {
		return err
	}
	w.start.content.adoptReleases(now)
	hash := now.hash()
	edited := hash != w.start.content.hash()
	if !edited && !w.start.behind {
		w.handled = ""
		return nil
	}
	if hash == w.handled {
		return nil
	}
	if err := w.validate(now); err != nil {
		return err
	}
	if err := kube.RetryOnRace(func() error { return w.roll(ctx, hash, edited) }); err != nil {
		return err
	}
	w.handled = hash
	return nil
}

func (w *Watcher) readBaseline(ctx context.Context) error {
	// The Deployment comes first: an annotation read later might already answer an edit we have yet to see.
	deployment, err := w.deployment(ctx)
	if err != nil {
		return err
	}
	template := &deployment.Spec.Template
	start := &baseline{
		names:       configMapsOf(&template.Spec),
		cloudConfig: entriesAt(&template.Spec, w.opts.CloudConfigPath),
		annotation:  template.Annotations[Annotation],
	}
	if start.content, err = w.read(ctx, start.names); err != nil {
		return err
	}
	if data, ok := start.cloudConfigIn(start.content); ok {
		start.behind = !bytes.Equal(data, w.opts.CloudConfig)
	}
	w.start = start
	w.opts.Log.Info("Watching ConfigMaps for edits", "configMaps", start.names)
	return nil
}

func (b *baseline) cloudConfigIn(c content) ([]byte, bool) {
	for _, e := range b.cloudConfig {
		if data, ok := c.value(e); ok {
			return data, true
		}
	}
	return nil, false
}

func (w *Watcher) deployment(ctx context.Context) (*appsv1.Deployment, error) {
	return w.opts.Client.AppsV1().Deployments(w.opts.Namespace).Get(ctx, w.opts.Deployment, metav1.GetOptions{})
}

func (w *Watcher) read(ctx context.Context, names []string) (content, error) {
	now := content{}
	for _, name := range names {
		configMap, err := w.opts.Client.CoreV1().ConfigMaps(w.opts.Namespace).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		now[name] = configMap
	}
	return now, nil
}

// validate refuses content on which a new pod could not start.
func (w *Watcher) validate(now content) error {
	for name := range w.start.content {
		if now[name] == nil {
			return fmt.Errorf("ConfigMap %s is gone; restore it", name)
		}
	}
	data, found := w.start.cloudConfigIn(now)
	if !found {
		if _, had := w.start.cloudConfigIn(w.start.content); had {
			return errors.New("the cloud config's key is gone from its ConfigMap; restore it")
		}
		return nil
	}
	if _, _, err := nodepools.ParseConfig(data); err != nil {
		return fmt.Errorf("the edited cloud config is invalid: %w", err)
	}
	return nil
}

func (w *Watcher) roll(ctx context.Context, hash string, edited bool) error {
	deployment, err := w.deployment(ctx)
	if err != nil {
		return err
	}
	current := deployment.Spec.Template.Annotations[Annotation]
	// An annotation from before our start cannot answer an edit made since, even if its hash matches.
	outdated := edited && current == w.start.annotation
	if strings.HasPrefix(current, hash+".") && !outdated {
		return nil
	}
	// With the resource version, only one of two replicas can win; the other then finds the work done.
	patch := fmt.Appendf(
		nil,
		`{"metadata":{"resourceVersion":%q},"spec":{"template":{"metadata":{"annotations":{%q:"%s.%d"}}}}}`,
		deployment.ResourceVersion,
		Annotation,
		hash,
		deployment.Generation,
	)
	_, err = w.opts.Client.AppsV1().Deployments(w.opts.Namespace).
		Patch(ctx, w.opts.Deployment, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "doks-autoscaler"})
	if err == nil {
		w.opts.Log.Info("Rolling out a ConfigMap edit", "hash", hash)
	}
	return err
}
