package dokstest

import (
	"fmt"
	"net/http"
	"slices"
)

// Scope is a permission of an API token.
type Scope string

// The scopes that the simulator checks.
const (
	ScopeKubernetesRead   Scope = "kubernetes:read"
	ScopeKubernetesUpdate Scope = "kubernetes:update"
	ScopeSizesRead        Scope = "sizes:read"
	ScopeAccountRead      Scope = "account:read"
	ScopeDropletRead      Scope = "droplet:read"
	ScopeTagRead          Scope = "tag:read"
	// ScopeTagCreate is needed to write a tag that the account has never had.
	ScopeTagCreate Scope = "tag:create"
)

// SetToken rotates the token: any other gets 401 from now on.
func (s *Simulator) SetToken(token string) {
	defer s.lock()()
	s.token = token
}

// DenyScopes leaves the token with every scope but these.
func (s *Simulator) DenyScopes(scopes ...Scope) {
	defer s.lock()()
	s.deniedScopes = slices.Clone(scopes)
}

// SetDropletLimit sets the account's limit, and how many Droplets outside the pools count against it.
// Nodes count from their order until they are gone.
func (s *Simulator) SetDropletLimit(limit, otherDroplets int) {
	defer s.lock()()
	s.dropletLimit = limit
	s.otherDroplets = otherDroplets
}

// SetSoldOut makes the API refuse, or accept again, new pools and nodes of a size.
func (s *Simulator) SetSoldOut(slug string, soldOut bool) {
	defer s.lock()()
	s.soldOut[slug] = soldOut
}

// RestrictSizes puts these sizes, and only these, above the account's tier: they are listed, and every order is
// refused.
func (s *Simulator) RestrictSizes(slugs ...string) {
	defer s.lock()()
	s.restricted = slices.Clone(slugs)
}

func (s *Simulator) allows(scope Scope) bool { return !slices.Contains(s.deniedScopes, scope) }

// checkOrder refuses n more nodes of a size if the region or the account has no room for them.
func (s *Simulator) checkOrder(slug string, n int) *reply {
	if slices.Contains(s.restricted, slug) {
		return refuse("This size is currently restricted")
	}
	if s.soldOut[slug] {
		return refuse("region has insufficient capacity for requested worker pool for slug: " + slug)
	}
	room := s.dropletLimit - s.otherDroplets
	for _, p := range s.pools {
		room -= len(p.nodes)
	}
	if n > 0 && n > room {
		return refuse(fmt.Sprintf("validation error: %d additional nodes but not enough available droplet limit", n))
	}
	return nil
}

func (s *Simulator) getAccount(*call) *reply {
	account := wireAccount{
		UUID:          "acc00000-0000-4000-8000-000000000001",
		Email:         "owner@example.com",
		EmailVerified: true,
		Status:        "active",
	}
	if s.allows(ScopeDropletRead) {
		account.DropletLimit = new(s.dropletLimit)
	}
	return respond(http.StatusOK, document{Account: &account})
}

// listDroplets reports the total alone, of either the GPU Droplets or the others.
func (s *Simulator) listDroplets(c *call) *reply {
	total := s.otherDroplets
	gpus := c.Query.Get("type") == "gpus"
	if gpus {
		total = 0
	}
	for _, p := range s.pools {
		total += count(p.nodes, func(n *node) bool {
			return n.dropletID != 0 && s.size(p.spec.Size).GPU.Count > 0 == gpus
		})
	}
	return respond(http.StatusOK, document{Droplets: []struct{}{}, Links: &wireLinks{}, Meta: &wireMeta{Total: total}})
}
