package sim

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
)

// SetWatchLag delays each event of some resources, or of all if none is named, by between half of lag and all of it.
// The events of one resource stay in order. Lists and gets are always fresh.
func (w *World) SetWatchLag(lag time.Duration, resources ...string) {
	defer w.disturb("watches of %v lag by %v", resources, lag)()
	for _, k := range w.kindsNamed(resources) {
		k.lag = lag
	}
}

// BreakWatches ends the watches of some resources, or of all if none is named, and refuses new ones until it is mended.
func (w *World) BreakWatches(resources ...string) (mend func()) {
	defer w.disturb("watches of %v fail", resources)()
	kinds := w.kindsNamed(resources)
	for _, k := range kinds {
		k.unwatchable = true
		k.endStreams(func(*stream) bool { return true })
	}
	return func() {
		defer w.disturb("watches of %v work again", resources)()
		for _, k := range kinds {
			k.unwatchable = false
		}
	}
}

func (s *store) kindsNamed(resources []string) (kinds []*kind) {
	for resource, k := range s.kinds {
		if len(resources) == 0 || slices.Contains(resources, resource) {
			kinds = append(kinds, k)
		}
	}
	return kinds
}

func (k *kind) endStreams(meets func(*stream) bool) {
	for _, s := range filter(k.streams, meets) {
		s.end()
	}
	k.streams = slices.DeleteFunc(k.streams, meets)
}

// stream is the body of a watch. Its reader waits for the events, so it needs no goroutine.
type stream struct {
	kind    *kind
	process *Process
	selects func(object) bool
	// ended is closed by end, and by the end of the request.
	ended <-chan struct{}
	end   context.CancelFunc
	news  chan struct{}

	// mu is the world's, and covers the queue.
	mu    *sync.Mutex
	queue []delivery

	// These belong to the reader.
	format  runtime.SerializerInfo
	encoder streaming.Encoder
	unread  bytes.Buffer
}

type delivery struct {
	watch.Event
	due time.Time
}

func (w *World) watch(ctx context.Context, req *request, format runtime.SerializerInfo) (io.ReadCloser, error) {
	defer w.lock()()
	if err := w.authorize(req); err != nil {
		return nil, err
	}
	k := w.kinds[req.resource]
	if k == nil {
		return nil, refusal(http.StatusNotFound, "the simulation does not serve "+req.resource)
	}
	if k.unwatchable {
		return nil, refusal(http.StatusServiceUnavailable, "the watch cache is not ready")
	}
	selects, err := selection(req)
	if err != nil {
		return nil, err
	}
	s := &stream{
		kind:    k,
		process: req.process,
		selects: selects,
		news:    make(chan struct{}, 1),
		mu:      &w.mu,
		format:  format,
	}
	if err := s.catchUp(req); err != nil {
		return nil, err
	}
	ctx, s.end = context.WithCancel(ctx)
	s.ended = ctx.Done()
	s.encoder = streaming.NewEncoder(format.StreamSerializer.NewFrameWriter(&s.unread),
		format.StreamSerializer.Serializer)
	k.streams = append(k.streams, s)
	return s, nil
}

// catchUp queues what the watch must be told first.
func (s *stream) catchUp(req *request) error {
	k := s.kind
	from, _ := strconv.ParseInt(
		req.query.Get("resourceVersion"),
		10,
		64,
	) // without one, it starts from the present state
	streamsList := req.query.Get("sendInitialEvents") == "true"
	if from > 0 && !streamsList {
		if from < k.forgotten {
			return apierrors.NewResourceExpired("too old resource version")
		}
		for _, c := range k.changes {
			if c.version > from {
				s.offer(c)
			}
		}
		return nil
	}
	for _, o := range k.objects {
		s.offer(change{after: o})
	}
	if !streamsList {
		return nil
	}
	empty, err := scheme.Scheme.New(k.gvk)
	if err != nil {
		return err
	}
	bookmark := empty.(object)
	bookmark.GetObjectKind().SetGroupVersionKind(k.gvk)
	bookmark.SetResourceVersion(strconv.FormatInt(k.store.version, 10))
	bookmark.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
	s.enqueue(watch.Bookmark, bookmark)
	return nil
}

func (s *stream) offer(c change) {
	was := c.before != nil && s.selects(c.before)
	is := !c.deleted && s.selects(c.after)
	switch {
	case was && is:
		s.enqueue(watch.Modified, c.after)
	case was:
		s.enqueue(watch.Deleted, c.after)
	case is:
		s.enqueue(watch.Added, c.after)
	}
}

func (s *stream) enqueue(what watch.EventType, o object) {
	due := time.Now().Add(between(s.kind.store.random, s.kind.lag/2, s.kind.lag))
	s.queue = append(s.queue, delivery{watch.Event{Type: what, Object: o}, due})
	signal(s.news)
}

func (s *stream) Read(into []byte) (int, error) {
	if s.unread.Len() == 0 {
		event, ok := s.next()
		if !ok {
			return 0, io.EOF
		}
		raw, err := runtime.Encode(s.format.Serializer, event.Object)
		if err != nil {
			return 0, err
		}
		wire := &metav1.WatchEvent{Type: string(event.Type), Object: runtime.RawExtension{Raw: raw}}
		if err := s.encoder.Encode(wire); err != nil {
			return 0, err
		}
	}
	return s.unread.Read(into)
}

// next waits until an event is due, or the watch ends.
func (s *stream) next() (watch.Event, bool) {
	for {
		s.mu.Lock()
		if len(s.queue) > 0 {
			first := s.queue[0]
			s.queue = s.queue[1:]
			s.mu.Unlock()
			return first.Event, sleep(s.ended, time.Until(first.due))
		}
		s.mu.Unlock()
		select {
		case <-s.news:
		case <-s.ended:
			return watch.Event{}, false
		}
	}
}

func (s *stream) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kind.endStreams(func(other *stream) bool { return other == s })
	return nil
}
