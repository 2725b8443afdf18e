package doks

import (
	"context"
	"maps"
	"net/http"
)

// wireTraits differs from godo's requests in sending an empty set, which clears the pool's.
type wireTraits struct {
	Tags   []string          `json:"tags"`
	Labels map[string]string `json:"labels"`
	Taints []Taint           `json:"taints"`
}

func traitsOf(pool Pool) wireTraits {
	traits := wireTraits{Tags: pool.Tags, Labels: map[string]string{}, Taints: append([]Taint{}, pool.Taints...)}
	maps.Copy(traits.Labels, pool.Labels)
	return traits
}

// CreatePool creates a pool with auto_scale off. Sent twice, it creates two.
func (c *Client) CreatePool(ctx context.Context, cluster string, pool Pool) (Pool, error) {
	body := struct {
		Name  string `json:"name"`
		Size  string `json:"size"`
		Count int    `json:"count"`
		wireTraits
	}{pool.Name, pool.Size, pool.Count, traitsOf(pool)}
	var reply poolReply
	r := route{method: http.MethodPost, pattern: poolsPath, scope: updateScope, ids: []string{cluster}}
	if err := c.call(ctx, r, body, &reply); err != nil {
		return Pool{}, err
	}
	created := reply.Pool.pool()
	if created.Err != nil || created.Count != pool.Count {
		return Pool{}, errorf(Malformed, "the API's reply does not confirm the new pool")
	}
	return created, nil
}

// SetTraits replaces a pool's tags, labels and taints with those of another.
func (c *Client) SetTraits(ctx context.Context, cluster, pool string, from Pool) error {
	return c.call(
		ctx,
		route{method: http.MethodPut, pattern: poolsPath + "/{}", scope: updateScope, ids: []string{cluster, pool}},
		traitsOf(from),
		nil,
	)
}

// DeletePool removes a pool with whatever nodes it has.
func (c *Client) DeletePool(ctx context.Context, cluster, pool string) error {
	return c.call(
		ctx,
		route{method: http.MethodDelete, pattern: poolsPath + "/{}", scope: updateScope, ids: []string{cluster, pool}},
		nil,
		nil,
	)
}
