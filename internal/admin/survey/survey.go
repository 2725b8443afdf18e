// Package survey reads one cluster for the operator's commands: its pools as the provider
// judges them, and its Nodes and autoscalers where Kubernetes can be reached.
package survey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/uuid"

	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/doctl"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ownership"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/clusterid"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
	"github.com/doks-autoscaler/doks-autoscaler/internal/usage"
)

// The errors of Open that are the user's to mend, and not the API's.
var (
	ErrNoToken       = errors.New("cannot sign in to DigitalOcean")
	ErrNoCluster     = errors.New("pass --cluster NAME-OR-ID")
	ErrNoSuchCluster = errors.New("the token's team has no cluster")
)

// Options says which cluster to read.
type Options struct {
	Config nodepools.Config
	// Cluster is a name or an id, and overrides the one in Config.
	Cluster string
	// NodeSpecs are the autoscaler's --nodes flags. Without any, those of our Deployment apply.
	NodeSpecs []string
	Kube      kube.Options
	// NeedsKubernetes takes the current context even where nothing shows that it is meant.
	NeedsKubernetes bool
	// Doctl names the context of doctl that the token in Config is taken from, if it is.
	Doctl string
	// Connect reaches Kubernetes, and Transport, if set, DigitalOcean's API.
	Connect   func(kube.Options) (*kube.Connection, error)
	Transport http.RoundTripper
}

// Session is a command's access to a cluster. It is not safe for concurrent use.
type Session struct {
	Options
	// API and DOKS are set by Open. DOKS is the cluster as it was then.
	API  *doks.Client
	DOKS doks.Cluster

	conn       *kube.Connection
	connErr    error
	kubernetes *Kubernetes
	provider   *adapter.Provider
	// daemon is what was last read of it.
	daemon       Daemon
	ownNamespace string
	// market is read once. record is the daemon's of what containers use, as [Session.ReadCluster] last found it.
	market    Market
	record    *usage.Record
	recordErr error
}

// New checks the options, without using the network.
func New(o Options) (*Session, error) {
	_, urlErr := doks.ParseURL(o.Config.URL)
	_, specErr := ownership.ParseSpecs(o.NodeSpecs)
	if err := errors.Join(urlErr, specErr); err != nil {
		return nil, err
	}
	s := &Session{Options: o}
	s.conn, s.connErr = o.Connect(o.Kube)
	if s.connErr != nil && (s.kubeFlagGiven() || o.NeedsKubernetes) {
		return nil, s.connErr
	}
	return s, nil
}

// KubeconfigsDoctl returns the context of doctl that the kubeconfig names, unless that is known to be for another
// cluster.
func (s *Session) KubeconfigsDoctl() string {
	wanted := cmp.Or(s.Cluster, s.Config.ClusterID)
	served := s.conn.EndpointCluster()
	if served != "" && uuid.Validate(wanted) == nil && !strings.EqualFold(wanted, served) {
		return ""
	}
	return s.conn.DoctlContext()
}

// Close releases the session's connections.
func (s *Session) Close() {
	if s.API != nil {
		s.API.CloseIdleConnections()
	}
	if s.provider != nil {
		s.provider.Cleanup()
	}
}

// Open finds the cluster in DigitalOcean's API.
func (s *Session) Open(ctx context.Context) error {
	o := doks.Options{
		URL:       s.Config.URL,
		Token:     string(s.Config.Token),
		TokenFile: s.Config.TokenFile,
		Transport: s.Transport,
	}
	if s.Doctl != "" {
		o.TokenAdvice = "it is doctl's, so let doctl renew it, or save a new one: " + doctl.Renew(s.Doctl)
	}
	api, err := doks.New(o)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNoToken, err)
	}
	s.API = api
	ref, err := s.clusterRef(ctx)
	if err != nil {
		return err
	}
	s.DOKS, err = s.findCluster(ctx, ref)
	return err
}

// clusterRef returns "" if nothing names a cluster.
func (s *Session) clusterRef(ctx context.Context) (string, error) {
	switch {
	case s.Cluster != "":
		return s.Cluster, nil
	case s.Config.ClusterID != "":
		return s.Config.ClusterID, nil
	case s.conn.EndpointCluster() != "":
		return s.conn.EndpointCluster(), nil
	case !s.kubeIsMeant():
		return "", nil
	}
	id, err := clusterid.Find(ctx, s.conn.Client, s.API)
	if err != nil && doks.KindOf(err) == 0 {
		return "", fmt.Errorf("%w, as the cluster cannot be told from its Nodes: %w", ErrNoCluster, err)
	}
	return id, err
}

func (s *Session) findCluster(ctx context.Context, ref string) (doks.Cluster, error) {
	if uuid.Validate(ref) == nil {
		cluster, err := s.API.Cluster(ctx, strings.ToLower(ref))
		if doks.KindOf(err) != doks.NotFound {
			return cluster, err
		}
	}
	all, err := s.API.Clusters(ctx)
	if err != nil {
		return doks.Cluster{}, err
	}
	identify := func(c doks.Cluster) (string, string) { return c.Name, c.ID }
	switch found := matching(all, ref, identify); {
	case ref == "":
		return doks.Cluster{}, fmt.Errorf("%w; the token's team has %s", ErrNoCluster, choices(all, identify))
	case len(found) == 0:
		return doks.Cluster{}, fmt.Errorf(
			"%w %q; it has %s",
			ErrNoSuchCluster,
			doks.Redact(ref),
			choices(all, identify),
		)
	case len(found) > 1:
		return doks.Cluster{}, fmt.Errorf(
			"%w with an id, as several clusters have that name: %s",
			ErrNoCluster,
			choices(found, identify),
		)
	default:
		return found[0], nil
	}
}

// FindPool reads the pool with a name or an id afresh.
func (s *Session) FindPool(ctx context.Context, ref string) (doks.Pool, error) {
	all, err := s.API.Pools(ctx, s.DOKS.ID)
	if err != nil {
		return doks.Pool{}, err
	}
	identify := func(p doks.Pool) (string, string) { return p.Name, p.ID }
	switch found := matching(all, ref, identify); {
	case len(found) == 0:
		return doks.Pool{}, fmt.Errorf("cluster %q has no pool %q; it has %s", s.DOKS.Name, ref, choices(all, identify))
	case len(found) > 1:
		return doks.Pool{}, fmt.Errorf("several pools have that name; use an id: %s", choices(found, identify))
	case found[0].Err != nil:
		return doks.Pool{}, found[0].Err
	case doks.TagsHidden(all):
		return doks.Pool{}, errors.New(
			"the API token cannot read tags, so a write would erase them; create one that also has the scope tag:read",
		)
	default:
		return found[0], nil
	}
}

// matching lets an id beat a name, so that every item can be named.
func matching[T any](all []T, ref string, identify func(T) (name, id string)) []T {
	var found []T
	for _, item := range all {
		switch name, id := identify(item); {
		case strings.EqualFold(id, ref):
			return []T{item}
		case name == ref:
			found = append(found, item)
		}
	}
	return found
}

func choices[T any](all []T, identify func(T) (name, id string)) string {
	if len(all) == 0 {
		return "none"
	}
	names := make([]string, len(all))
	for i, item := range all {
		name, id := identify(item)
		names[i] = fmt.Sprintf("%q (%s)", name, id)
	}
	return strings.Join(names, ", ")
}

// Pools asks a provider of our own, which only ever reads. Each call costs at most one listing.
func (s *Session) Pools(ctx context.Context) (Pools, error) {
	if s.provider != nil {
		s.daemon = s.readDocument(ctx)
	} else if err := s.startProvider(ctx); err != nil {
		return Pools{}, err
	}
	paused := s.readPause(ctx)
	why := ""
	if paused != nil {
		why = paused.String()
	}
	s.provider.SetPaused(why)
	if err := s.provider.Refresh(ctx); err != nil {
		return Pools{}, err
	}
	status := s.provider.Status()
	daemon := s.daemon
	s.checkAlive(ctx, &daemon, state.Groups(status))
	daemon.Pause = paused
	pools := join(status, s.DOKS.Pools, daemon)
	pools.Budget = s.Config.MaxHourlyCost
	pools.TimeZone = s.Config.TimeZone
	return pools, nil
}

func (s *Session) startProvider(ctx context.Context) (err error) {
	specs := s.NodeSpecs
	if own, ok := s.deployed(ctx); ok {
		s.ownNamespace = own.StateNamespace()
		if len(specs) == 0 {
			specs = own.Flag("nodes")
		}
	}
	s.daemon = s.readDocument(ctx)
	if d := s.daemon.Document; d != nil {
		s.Config.MaxHourlyCost = cmp.Or(s.Config.MaxHourlyCost, d.MaxHourlyCost)
		s.Config.TimeZone = cmp.Or(s.Config.TimeZone, d.TimeZone)
	}
	config := s.Config
	config.ClusterID = s.DOKS.ID
	config.RefreshInterval = new(time.Duration(0)) // the caller sets the pace
	s.provider, err = adapter.New(config, adapter.Options{},
		nodepools.WithLogger(logr.Discard()), nodepools.WithTransport(s.Transport),
		nodepools.AsObserver(), nodepools.WithNodeSpecs(specs...), nodepools.WithStore(daemonState{s}))
	return err
}

// NamesCluster reports whether a command that does not ask Kubernetes would find this cluster from the same options.
func (s *Session) NamesCluster() bool {
	return s.Cluster != "" || s.Config.ClusterID != "" || s.conn.EndpointCluster() != "" || s.kubeFlagGiven() ||
		kube.InPod()
}
