package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	login "github.com/doks-autoscaler/doks-autoscaler/internal/admin/doctl"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/clusterid"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// account is what the API says beyond the cluster. Each part takes a scope of its own.
type account struct {
	dropletLimit, droplets          int
	limitErr, dropletsErr, sizesErr error
}

func readAccount(ctx context.Context, api *doks.Client) account {
	var a account
	var team doks.Account
	team, a.limitErr = api.Account(ctx)
	a.dropletLimit = team.DropletLimit
	a.droplets, a.dropletsErr = api.DropletCount(ctx)
	_, a.sizesErr = api.Sizes(ctx)
	return a
}

func (e *examination) tokenFailed() bool {
	return errors.Is(e.reachErr, survey.ErrNoToken) || doks.KindOf(e.reachErr).Denied()
}

func (e *examination) checkToken() Check {
	switch {
	case e.Doctl != "" && doks.KindOf(e.reachErr) == doks.Unauthorized:
		return fail(e.reachErr.Error(), login.Renew(e.Doctl))
	case e.tokenFailed():
		return fail(e.reachErr.Error(), e.replaceToken())
	case doks.KindOf(e.reachErr) != 0:
		return skip(e.needCloud())
	default:
		return verdict("accepted")
	}
}

func (e *examination) checkCluster() Check {
	switch c := e.DOKS; {
	case e.tokenFailed() || doks.KindOf(e.reachErr) == doks.RateLimited:
		return skip(e.needCloud())
	case errors.Is(e.reachErr, survey.ErrNoSuchCluster):
		return fail(
			e.reachErr.Error()+"; correct --cluster or cluster_id, or use a token of the cluster's team",
			doctl("list"),
		)
	case e.reachErr != nil:
		return fail(
			e.reachErr.Error()+"; check the API's address, the network and status.digitalocean.com",
			e.Self("doctor"),
		)
	case !slices.Contains([]string{"running", "upgrading"}, c.State):
		return fail(
			fmt.Sprintf("cluster %q is in the state %q, so changes to its pools may fail", c.Name, c.State),
			doctl("get", c.ID),
		)
	default:
		return verdict(fmt.Sprintf("%s (%s, %s) is %s", c.Name, c.Region, c.Version, c.State))
	}
}

func (e *examination) checkScopes() Check {
	messages := e.warnings(nodepools.ReasonTagsHidden)
	if err := e.account.sizesErr; doks.KindOf(err) == doks.Forbidden {
		messages = append(messages, fmt.Sprintf("prices are unknown, as %v", err))
	}
	hasSizes := slices.ContainsFunc(e.pools.All, func(p survey.Pool) bool { return len(p.OtherSizes) > 0 })
	a := e.account
	if hasSizes && (doks.KindOf(a.limitErr) == doks.Forbidden || doks.KindOf(a.dropletsErr) == doks.Forbidden) {
		messages = append(
			messages,
			"the account's Droplet limit cannot be read, so size tags may use it up with small nodes; add the scopes "+
				"account:read and droplet:read",
		)
	}
	var findings []Finding
	for _, message := range messages {
		findings = append(findings, Finding{Message: message, Fix: []string{e.replaceToken()}})
	}
	if err := e.account.sizesErr; err != nil && len(findings) == 0 {
		return skip(err.Error())
	}
	return verdict(
		"every read that scaling needs is allowed; only a write can test kubernetes:update and tag:create",
		findings...)
}

func (e *examination) checkRequestBudget() Check {
	if doks.KindOf(e.reachErr) == doks.RateLimited {
		return fail(e.reachErr.Error(), e.replaceToken())
	}
	if e.reachErr != nil {
		return skip(e.needCloud())
	}
	budget := e.API.RateLimit()
	if budget.Limit == 0 {
		return skip("the API reports no rate limit")
	}
	left := fmt.Sprintf("%d of %d requests an hour are left", budget.Remaining, budget.Limit)
	if budget.Low() {
		return fail(
			"only "+left+", so the autoscaler polls less and may fail to scale; give it a token of its own",
			e.replaceToken(),
		)
	}
	return verdict(left)
}

func (e *examination) checkKubeconfig() Check {
	switch err := e.kube.Err; {
	case errors.Is(err, clusterid.ErrOtherCluster):
		return fail(err.Error(), doctl("kubeconfig", "save", e.DOKS.ID))
	case err != nil:
		return skip(err.Error())
	default:
		return verdict("Kubernetes answers, with " + output.Count(len(e.kube.Nodes), "Node"))
	}
}
