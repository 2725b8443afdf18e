package doctor

import (
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

func (e *examination) checkPauses() Check {
	daemon := e.pools.Daemon
	var findings []Finding
	if daemon.Pause != nil {
		findings = append(findings, Finding{Message: daemon.Pause.String(), Fix: []string{e.Self("resume")}})
	} else if daemon.Document == nil {
		return skip("pauses cannot be checked without the daemon's status: " + daemon.Unknown)
	}
	for _, pool := range slices.Concat(e.pools.All, e.pools.Uncreated) {
		for _, note := range state.Pauses(pool.PoolStatus) {
			findings = append(
				findings,
				about(pool, note.Message+" ("+string(note.Reason)+")", e.Self("pools", "--watch")),
			)
		}
	}
	return verdict("no pool is paused. "+daemon.Summary(time.Now()), findings...)
}

// checkConfigMaps finds what a daemon cannot write again. One that can does so within seconds.
func (e *examination) checkConfigMaps() Check {
	daemon := e.pools.Daemon
	own, _ := e.kube.Own()
	logs := e.kubectl(own, "logs", "deployment/"+own.Deployment.Name)
	switch {
	case daemon.Damaged, daemon.Missing && daemon.Autoscaler != nil:
		return fail(
			"the daemon's status cannot be used: "+daemon.Unknown+
				". A running daemon writes it again within seconds, or logs why it cannot:",
			logs,
		)
	case daemon.Document == nil:
		return skip("this cannot be checked without the daemon's status: " + daemon.Unknown)
	}
	var findings []Finding
	for _, warning := range daemon.Document.Warnings {
		findings = append(findings, Finding{Message: warning.Message, Fix: []string{logs}})
	}
	return verdict("the daemon keeps its state and its status", findings...)
}
