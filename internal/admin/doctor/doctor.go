// Package doctor looks for the reasons why a cluster does not scale as its owner expects,
// and gives a command for each. It only reads.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/view"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/suggest"
)

// Report is the result of every check, in a fixed order.
type Report struct {
	Cluster   string  `json:"cluster,omitempty"`
	ClusterID string  `json:"clusterID,omitempty"`
	Checks    []Check `json:"checks"`
}

// Check is the result of one check.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	// Message says what was seen, or why the check was skipped.
	Message  string    `json:"message,omitempty"`
	Findings []Finding `json:"findings,omitempty"`
}

// Status is how a check ended.
type Status string

// The statuses.
const (
	Passed  Status = "passed"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// Finding is one thing that is wrong.
type Finding struct {
	Pool    string `json:"pool,omitempty"`
	Message string `json:"message"`
	// Fix holds shell commands, to be run in order.
	Fix []string `json:"fix"`
}

// Findings counts the findings of all checks.
func (r Report) Findings() int {
	n := 0
	for _, check := range r.Checks {
		n += len(check.Findings)
	}
	return n
}

type examination struct {
	*survey.Session
	advice.Invocation
	// reachErr is why the pools could not be read.
	reachErr error
	pools    survey.Pools
	kube     *survey.Kubernetes
	account  account
	// The checks may run twice, so these read once, and only if a check asks.
	nodes      func() ([]*corev1.Node, error)
	crowds     func() ([]crowd, error)
	shortfalls func() ([]shortfall, error)
	history    func() history.Found
	hosting    func() (map[string]bool, error)
	// intended holds what the fixes ask of each pool, and agreed the one max that they all name, by pool id.
	intended map[string]intent
	agreed   map[string]int
}

// Run examines a cluster. What it cannot reach is a finding; an error means that it could not begin or finish.
func Run(ctx context.Context, session *survey.Session, invocation advice.Invocation, skipped []string) (Report, error) {
	e := &examination{Session: session, Invocation: invocation, intended: map[string]intent{}}
	var names []string
	for _, c := range e.checks(ctx) {
		names = append(names, c.name)
	}
	for _, name := range skipped {
		if !slices.Contains(names, name) {
			return Report{}, fmt.Errorf(
				"--skip: there is no check %q; did you mean %s?",
				name,
				suggest.Nearest(name, names),
			)
		}
	}
	e.reachErr = session.Open(ctx)
	if errors.Is(e.reachErr, survey.ErrNoCluster) {
		return Report{}, e.reachErr
	}
	e.kube = session.Kubernetes(ctx)
	if e.reachErr == nil {
		e.pools, e.reachErr = session.Pools(ctx)
	}
	if e.reachErr == nil {
		e.account = readAccount(ctx, session.API)
	}
	e.nodes = sync.OnceValues(func() ([]*corev1.Node, error) { return view.Once(e.kube.Client).Nodes(ctx) })
	e.crowds = sync.OnceValues(func() ([]crowd, error) { return findCrowds(ctx, e.kube.Client) })
	e.shortfalls = sync.OnceValues(func() ([]shortfall, error) { return e.findShortfalls(ctx) })
	e.history = sync.OnceValue(func() history.Found { return session.History(ctx) })
	e.hosting = sync.OnceValues(func() (map[string]bool, error) { return e.poolsOfOwnPods(ctx) })

	report := e.report(ctx, skipped)
	if len(e.intended) > 0 {
		e.agreeOnMaxima()
		report = e.report(ctx, skipped)
	}
	if err := ctx.Err(); err != nil {
		return Report{}, fmt.Errorf("the checks did not finish: %w", err)
	}
	return report, nil
}

func (e *examination) report(ctx context.Context, skipped []string) Report {
	report := Report{Cluster: e.DOKS.Name, ClusterID: e.DOKS.ID}
	for _, c := range e.checks(ctx) {
		result := skip("named in --skip")
		if !slices.Contains(skipped, c.name) {
			result = c.runIfAble()
		}
		result.Name = c.name
		report.Checks = append(report.Checks, result)
	}
	return report
}

// A need returns why a check cannot run, or "".
type need func() string

type check struct {
	name  string
	needs []need
	run   func() Check
}

func (e *examination) checks(ctx context.Context) []check {
	cloud := []need{e.needCloud}
	tags := []need{e.needCloud, e.needTags}
	own := []need{e.needCloud, e.needDeployments, e.needOwn, e.needNoDryRun}
	both := []need{e.needCloud, e.needTags, e.needNodes}
	return []check{
		{"token", nil, e.checkToken},
		{"cluster", nil, e.checkCluster},
		{"scopes", cloud, e.checkScopes},
		{"request-budget", nil, e.checkRequestBudget},
		{"pools", tags, e.checkPools},
		{"tags", tags, func() Check { return e.checkTags(ctx) }},
		{"lost-tags", both, e.checkLostTags},
		{"misplaced-tags", tags, e.checkMisplacedTags},
		{"two-owners", tags, e.checkTwoOwners},
		{"overlap", tags, e.checkOverlap},
		{"orphans", tags, e.checkOrphans},
		{"probe-pools", cloud, e.checkProbePools},
		{"default-max", tags, e.checkDefaultMax},
		{"droplet-limit", tags, e.checkDropletLimit},
		{"cost-budget", tags, e.checkCostBudget},
		{"pauses", tags, e.checkPauses},
		{"stuck-nodes", cloud, e.checkStuckNodes},
		{"kubeconfig", cloud, e.checkKubeconfig},
		{"unjoined-nodes", []need{e.needCloud, e.needNodes}, e.checkUnjoinedNodes},
		{"unready-nodes", []need{e.needCloud, e.needNodes}, e.checkUnreadyNodes},
		{"replicas", both, e.checkReplicas},
		{"hpa-maxima", both, e.checkHPAMaxima},
		{"autoscalers", []need{e.needCloud, e.needDeployments}, e.checkAutoscalers},
		{"version", own, e.checkVersion},
		{"config-maps", own, e.checkConfigMaps},
		{"consolidation", tags, func() Check { return e.checkConsolidation(ctx) }},
		{"own-pod", []need{e.needCloud, e.needTags, e.needNodes, e.needNoDryRun}, e.checkOwnPod},
		// This comes last, as its fix may remove the tags that the others set.
		{"scaling", []need{e.needCloud, e.needTags, e.needDeployments}, e.checkScaling},
	}
}

func (c check) runIfAble() Check {
	for _, need := range c.needs {
		if why := need(); why != "" {
			return skip(why)
		}
	}
	return c.run()
}

func (e *examination) needCloud() string {
	if e.reachErr != nil {
		return "needs DigitalOcean's API"
	}
	return ""
}

func (e *examination) needTags() string {
	if e.pools.TagsHidden() {
		return "needs the scope tag:read"
	}
	return ""
}

func (e *examination) needNodes() string {
	if e.kube.Err != nil {
		return "needs Kubernetes"
	}
	return ""
}

func (e *examination) needDeployments() string {
	if e.kube.Err == nil && e.kube.AutoscalersErr != nil {
		return e.kube.AutoscalersErr.Error()
	}
	return e.needNodes()
}

func (e *examination) needOwn() string {
	if _, ok := e.kube.Own(); !ok {
		return "no Deployment runs doks-autoscaler"
	}
	return ""
}

// needNoDryRun is for the checks that take our Deployment to scale.
func (e *examination) needNoDryRun() string {
	if own, ok := e.kube.Own(); ok && own.DryRun() {
		return fmt.Sprintf("Deployment %s is a dry run", own)
	}
	return ""
}

// warnings returns the messages of the provider's warnings with a reason.
func (e *examination) warnings(reason nodepools.Reason) []string {
	var messages []string
	for _, note := range e.pools.Warnings {
		if note.Reason == reason {
			messages = append(messages, note.Message)
		}
	}
	return messages
}

// owned returns the pools of an owner, without the siblings that a parent stands for.
func (e *examination) owned(owner nodepools.Owner) []survey.Pool {
	var pools []survey.Pool
	for _, pool := range e.pools.All {
		if pool.Owner == owner && !pool.Capped {
			pools = append(pools, pool)
		}
	}
	return pools
}

func skip(why string) Check { return Check{Status: Skipped, Message: why} }

// verdict passes a check with the message, unless there are findings.
func verdict(message string, findings ...Finding) Check {
	if len(findings) > 0 {
		return Check{Status: Failed, Findings: findings}
	}
	return Check{Status: Passed, Message: message}
}

func fail(message string, fix ...string) Check {
	return verdict("", Finding{Message: message, Fix: fix})
}

func about(pool survey.Pool, message string, fix ...string) Finding {
	return Finding{Pool: pool.Name, Message: fmt.Sprintf("pool %q: %s", pool.Name, message), Fix: fix}
}
