package catalog

import (
	"context"
)

// DropletRoom returns how many Droplets the account leaves for the cluster's pools, if the token can read that.
func (c *Catalog) DropletRoom() (room int, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dropletRoom == nil {
		return 0, false
	}
	return *c.dropletRoom, true
}

// ExpireDropletRoom makes the next Fetch read the account again, if the last one could.
func (c *Catalog) ExpireDropletRoom() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.accountPlan.failures == 0 {
		c.accountPlan = schedule{}
	}
}

// fetchAccount takes the number of Droplets that the cluster's pools have now.
func (c *Catalog) fetchAccount(ctx context.Context, inPools int) {
	var total int
	account, err := c.api.Account(ctx)
	if err == nil {
		total, err = c.api.DropletCount(ctx)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.accountPlan.done(err)
	switch {
	case err == nil && account.DropletLimit > 0:
		c.dropletRoom = new(account.DropletLimit - max(total-inPools, 0))
	case c.accountPlan.failures == 1:
		c.log.Info(
			"The account's Droplet limit cannot be read, so it is ignored until an order is refused; to avoid that, "+
				"give the token the scopes account:read and droplet:read",
			"err", err,
		)
	}
}
