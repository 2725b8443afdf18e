package view

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
)

const syncPoll = 10 * time.Millisecond

// client is a typed client of client-go.
type client[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// resource is the informer of one kind.
type resource[T runtime.Object] struct {
	// loss says what is missing while the kind cannot be read.
	name, loss string
	log        logr.Logger
	informer   cache.SharedInformer
	start      func()
	// watching is set once a watch has followed the first list, and failure while none is open.
	watching atomic.Bool
	failure  atomic.Pointer[error]
}

// pagedOnly keeps the informer from streaming its first list, which only some supported servers can.
type pagedOnly struct{ *cache.ListWatch }

func (pagedOnly) IsWatchListSemanticsUnSupported() bool { return true }

func newResource[T, List runtime.Object](
	name string,
	api client[List],
	trim func(T) T,
	start func(func(context.Context)),
	log logr.Logger,
	loss string,
) *resource[T] {
	r := &resource[T]{name: name, loss: loss, log: log.WithValues("resource", name)}
	var example T
	r.informer = cache.NewSharedInformer(pagedOnly{&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			// The server's cache would ignore the limit, and send every object whole in one reply.
			options.ResourceVersion = ""
			options.Limit = kube.PageSize
			page, err := listPage(ctx, api, options, trim)
			r.fail(ctx, err)
			return page, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			events, err := api.Watch(ctx, options)
			r.fail(ctx, err)
			if err != nil {
				return nil, err
			}
			r.watching.Store(true)
			if r.failure.Swap(nil) != nil {
				r.log.Info("The view of Kubernetes is up to date again")
			}
			return watch.Filter(events, func(event watch.Event) (watch.Event, bool) {
				if object, ok := event.Object.(T); ok {
					event.Object = trim(object)
				}
				return event, true
			}), nil
		},
	}}, example, 0)
	_ = r.informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, _ *cache.Reflector, err error) {
		r.fail(ctx, err)
	}) // fails only once it runs
	r.start = sync.OnceFunc(func() { start(r.informer.RunWithContext) })
	return r
}

// listPage trims each page as it arrives, so that no more than one is ever held whole.
func listPage[T, List runtime.Object](
	ctx context.Context,
	api client[List],
	options metav1.ListOptions,
	trim func(T) T,
) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, kube.DefaultTimeout)
	defer cancel()
	page, err := api.List(ctx, options)
	if err != nil {
		return nil, err
	}
	items, err := meta.ExtractList(page)
	if err != nil {
		return nil, err
	}
	for i, item := range items {
		if object, ok := item.(T); ok {
			items[i] = trim(object)
		}
	}
	return page, meta.SetList(page, items)
}

// listAll is for a view that does not watch. Someone waits for it, and the server takes three times as long over small
// pages.
func listAll[T, List runtime.Object](
	ctx context.Context,
	name string,
	api client[List],
	trim func(T) T,
) (all []T, err error) {
	const largePage = 3000
	err = kube.Each(ctx, api.List, metav1.ListOptions{Limit: largePage}, func(object T) {
		all = append(all, trim(object))
	})
	if err != nil {
		return nil, fmt.Errorf("cannot list the %s of all namespaces: %w", name, err)
	}
	return all, nil
}

func (r *resource[T]) fail(ctx context.Context, err error) {
	if err == nil || ctx.Err() != nil {
		return
	}
	if apierrors.IsForbidden(err) {
		err = fmt.Errorf("a right is missing; allow the ServiceAccount to list and watch %s: %w", r.name, err)
	} else {
		err = fmt.Errorf("the view of %s is stale: %w", r.name, err)
	}
	if r.failure.Swap(&err) == nil {
		r.log.Info("Warning: "+r.loss, "why", err)
	}
}

func (r *resource[T]) all(ctx context.Context) ([]T, error) {
	r.start()
	err := wait.PollUntilContextCancel(ctx, syncPoll, true, func(context.Context) (bool, error) {
		if failure := r.failure.Load(); failure != nil {
			return false, *failure
		}
		return r.watching.Load() && r.informer.HasSynced(), nil
	})
	if wait.Interrupted(err) && r.failure.Load() == nil {
		return nil, fmt.Errorf("the %s have not been listed yet", r.name)
	}
	if err != nil {
		return nil, err
	}
	stored := r.informer.GetStore().List()
	objects := make([]T, 0, len(stored))
	for _, item := range stored {
		if object, ok := item.(T); ok {
			objects = append(objects, object)
		}
	}
	return objects, nil
}
