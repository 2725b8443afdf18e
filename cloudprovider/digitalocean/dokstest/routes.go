package dokstest

import (
	"net/http"
	"strconv"
)

// Route is the path pattern of an endpoint.
type Route string

// The routes that the simulator serves.
const (
	RouteClusters       Route = "/v2/kubernetes/clusters"
	RouteCluster        Route = RouteClusters + "/{cluster}"
	RoutePools          Route = RouteCluster + "/node_pools"
	RoutePool           Route = RoutePools + "/{pool}"
	RouteNode           Route = RoutePool + "/nodes/{node}"
	RouteTemplate       Route = RouteCluster + "/node_pools_template/{name}"
	RouteStatusMessages Route = RouteCluster + "/status_messages"
	RouteOptions        Route = "/v2/kubernetes/options"
	RouteSizes          Route = "/v2/sizes"
	RouteAccount        Route = "/v2/account"
	RouteDroplets       Route = "/v2/droplets"
)

type endpoint struct {
	method  string
	route   Route
	scope   Scope
	handler func(*call) *reply
}

func (s *Simulator) routes() *http.ServeMux {
	mux := http.NewServeMux()
	for _, e := range []endpoint{
		{http.MethodGet, RouteClusters, ScopeKubernetesRead, s.tagged(s.listClusters)},
		{http.MethodGet, RouteCluster, ScopeKubernetesRead, s.tagged(s.getCluster)},
		{http.MethodGet, RoutePools, ScopeKubernetesRead, s.tagged(s.listPools)},
		{http.MethodGet, RoutePool, ScopeKubernetesRead, s.tagged(s.getPool)},
		{http.MethodPost, RoutePools, ScopeKubernetesUpdate, s.createPool},
		{http.MethodPut, RoutePool, ScopeKubernetesUpdate, s.updatePool},
		{http.MethodDelete, RoutePool, ScopeKubernetesUpdate, s.deletePool},
		{http.MethodDelete, RouteNode, ScopeKubernetesUpdate, s.deleteNode},
		{http.MethodGet, RouteTemplate, ScopeKubernetesRead, s.getTemplate},
		{http.MethodGet, RouteStatusMessages, ScopeKubernetesRead, s.listStatusMessages},
		{http.MethodGet, RouteOptions, ScopeKubernetesRead, s.getOptions},
		{http.MethodGet, RouteSizes, ScopeSizesRead, s.listSizes},
		{http.MethodGet, RouteAccount, ScopeAccountRead, s.getAccount},
		{http.MethodGet, RouteDroplets, ScopeDropletRead, s.listDroplets},
	} {
		mux.HandleFunc(e.method+" "+string(e.route), func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, e) })
	}
	unknown := endpoint{handler: func(*call) *reply { return fail(http.StatusNotFound, "") }}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, unknown) })
	return mux
}

// resolve looks up what the path names.
func (s *Simulator) resolve(c *call) {
	c.cluster = s.cluster(c.clusterID)
	c.pool = find(s.pools, func(p *Pool) bool {
		if c.Route == RouteTemplate {
			return p.cluster == c.cluster && p.spec.Name == c.poolName
		}
		return p.cluster == c.cluster && p.id == c.PoolID
	})
	c.Before = nil
	if c.pool == nil {
		return
	}
	c.PoolID = c.pool.id
	if c.IsWrite() {
		c.Before = new(c.pool.state())
	}
}

// apply carries a request out, unless the API has a reason to refuse it.
func (s *Simulator) apply(c *call) *reply {
	switch {
	case !s.allows(c.endpoint.scope):
		return fail(http.StatusForbidden, "")
	case c.clusterID != "" && c.cluster == nil, c.PoolID+c.poolName != "" && c.pool == nil:
		return fail(http.StatusNotFound, "")
	case c.cluster == nil || !c.IsWrite():
		return c.endpoint.handler(c)
	case c.inputErr != nil:
		return fail(http.StatusBadRequest, "invalid JSON: "+c.inputErr.Error())
	case c.cluster.upgrading && s.behavior.UpgradeRefusesWrites:
		return refuse("cluster is being upgraded")
	case c.pool != nil && c.pool.deleted():
		return refuse("node pool is being deleted")
	}
	lost := s.outcomes.Lost.API
	answer := c.endpoint.handler(c)
	c.Applied = answer.status < http.StatusBadRequest
	c.Lost = s.outcomes.Lost.API - lost
	return answer
}

// tagged guards a read whose answer holds tags.
func (s *Simulator) tagged(handler func(*call) *reply) func(*call) *reply {
	return func(c *call) *reply {
		if s.behavior.TagScopeRequired && !s.allows(ScopeTagRead) {
			return fail(http.StatusForbidden, "")
		}
		return handler(c)
	}
}

// paginate returns the page that the request asks for, and a document with its links and total.
func paginate[T any](c *call, items []T) ([]T, document) {
	const defaultPerPage, maxPerPage = 20, 200
	number := func(key string, otherwise int) int {
		if n, err := strconv.ParseInt(c.Query.Get(key), 10, 32); err == nil && n > 0 {
			return int(n)
		}
		return otherwise
	}
	page := number("page", 1)
	perPage := min(number("per_page", defaultPerPage), maxPerPage)
	link := func(page int) string {
		u := c.url
		u.RawQuery = "page=" + strconv.Itoa(page) + "&per_page=" + strconv.Itoa(perPage)
		return u.String()
	}
	var links wireLinks
	if page > 1 {
		links.Pages.First, links.Pages.Prev = link(1), link(page-1)
	}
	if last := (len(items) + perPage - 1) / perPage; page < last {
		links.Pages.Next, links.Pages.Last = link(page+1), link(last)
	}
	doc := document{Links: &links, Meta: &wireMeta{Total: len(items)}}
	return items[min((page-1)*perPage, len(items)):min(page*perPage, len(items))], doc
}
