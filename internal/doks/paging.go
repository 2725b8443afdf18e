package doks

import (
	"context"
	"net/url"
	"strconv"

	"github.com/digitalocean/godo"
)

const (
	// The most that the API grants: one page holds any real cluster's pools.
	perPage  = 200
	maxPages = 100
	maxItems = 2000
)

// paging is the part of a reply that tells whether more follows.
type paging struct {
	Links *godo.Links `json:"links"`
	Meta  *godo.Meta  `json:"meta"`
}

// More also covers routes that page without saying so: a full page may not be the last.
func (p paging) More(onPage, soFar int) (announced, possible bool) {
	announced = p.Links != nil && p.Links.Pages != nil && p.Links.Pages.Next != "" ||
		p.Meta != nil && soFar < p.Meta.Total
	return announced, announced || p.Meta == nil && onPage == perPage
}

// page is a reply that holds items, or nil where it lacks its list.
type page[T any] interface {
	Items() []T
	More(onPage, soFar int) (announced, possible bool)
}

// listAll reads every page. It counts pages itself and never follows a link, which
// could name another host.
func listAll[P page[T], T any](ctx context.Context, c *Client, r route, key func(T) string) ([]T, error) {
	var all []T
	seen := map[string]bool{}
	for n := 1; n <= maxPages; n++ {
		r.query = url.Values{"page": {strconv.Itoa(n)}, "per_page": {strconv.Itoa(perPage)}}
		var reply P
		if err := c.call(ctx, r, nil, &reply); err != nil {
			return nil, err
		}
		if reply.Items() == nil {
			return nil, errorf(Malformed, "the reply to %s holds no list", r)
		}
		before := len(all)
		for _, item := range reply.Items() {
			if !seen[key(item)] {
				seen[key(item)] = true
				all = append(all, item)
			}
		}
		if len(all) > maxItems {
			return nil, errorf(
				Malformed,
				"%s goes past the limit of %d items; check that url or --api-url is DigitalOcean's API",
				r,
				maxItems,
			)
		}
		announced, possible := reply.More(len(reply.Items()), len(all))
		if announced && len(all) == before {
			return nil, errorf(Malformed, "%s announces more, but page %d holds nothing new", r, n)
		}
		if !possible || len(all) == before {
			return all, nil
		}
	}
	return nil, errorf(
		Malformed,
		"%s goes on past the limit of %d pages; check that url or --api-url is DigitalOcean's API",
		r,
		maxPages,
	)
}
