package recording

import (
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/status"
)

// Pool is one as the API listed it, with the provider's judgement at that moment.
type Pool struct {
	ID        string            `json:"id,omitempty"`
	Name      string            `json:"name"`
	Size      string            `json:"size"`
	Count     int               `json:"count"`
	Tags      []string          `json:"tags,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	Taints    []doks.Taint      `json:"taints,omitempty"`
	AutoScale bool              `json:"autoScale,omitempty"`
	MinNodes  int               `json:"minNodes,omitempty"`
	MaxNodes  int               `json:"maxNodes,omitempty"`
	Nodes     []Node            `json:"nodes,omitempty"`
	Status    PoolStatus        `json:"status"`
}

// Node is one as the API listed it.
type Node struct {
	Name      string         `json:"name"`
	State     doks.NodeState `json:"state"`
	DropletID string         `json:"dropletID,omitempty"`
}

// PoolStatus has the fields of [survey.Pool] that an answer depends on. Settings holds the tags that are in force.
type PoolStatus struct {
	GroupID       string          `json:"groupID"`
	Parent        string          `json:"parent,omitempty"`
	Owner         nodepools.Owner `json:"owner"`
	OptedIn       bool            `json:"optedIn,omitempty"`
	FromFlag      bool            `json:"fromFlag,omitempty"`
	Settings      []string        `json:"settings,omitempty"`
	ConfiguredMin int             `json:"configuredMin"`
	ConfiguredMax int             `json:"configuredMax"`
	ScheduledMin  int             `json:"scheduledMin,omitempty"`
	MovesFrom     time.Time       `json:"movesFrom,omitzero"`
	Min           int             `json:"min"`
	Max           int             `json:"max"`
	Target        int             `json:"target"`
	Running       int             `json:"running"`
	Pending       int             `json:"pending,omitempty"`
	Failed        int             `json:"failed,omitempty"`
	Deleting      int             `json:"deleting,omitempty"`
	Open          int             `json:"open,omitempty"`
	Young         int             `json:"young,omitempty"`
	YoungIDs      []string        `json:"youngIDs,omitempty"`
	OrderedAt     time.Time       `json:"orderedAt,omitzero"`
	HourlyPrice   float64         `json:"hourlyPrice"`
	MonthlyPrice  float64         `json:"monthlyPrice"`
	Reasons       []status.Reason `json:"reasons,omitempty"`
	OtherSizes    []string        `json:"otherSizes,omitempty"`
	SiblingNodes  int             `json:"siblingNodes,omitempty"`
	Used          float64         `json:"used"`
	Capped        bool            `json:"capped,omitempty"`
}

func poolOf(p survey.Pool) Pool {
	pool := Pool{
		ID:        p.ID,
		Name:      p.Name,
		Size:      p.Size,
		Count:     p.API.Count,
		Tags:      p.API.Tags,
		Labels:    p.API.Labels,
		Taints:    p.API.Taints,
		AutoScale: p.API.AutoScale,
		MinNodes:  p.API.MinNodes,
		MaxNodes:  p.API.MaxNodes,
		Status: PoolStatus{
			GroupID:       p.GroupID,
			Parent:        p.Parent,
			Owner:         p.Owner,
			OptedIn:       p.OptedIn,
			FromFlag:      p.FromFlag,
			Settings:      p.Settings.Tags(pooltags.Prefix),
			ConfiguredMin: p.ConfiguredMin,
			ConfiguredMax: p.ConfiguredMax,
			ScheduledMin:  p.ScheduledMin,
			MovesFrom:     p.MovesFrom,
			Min:           p.Min,
			Max:           p.Max,
			Target:        p.Target,
			Running:       p.Running,
			Pending:       p.Pending,
			Failed:        p.Failed,
			Deleting:      p.Deleting,
			Open:          p.Open,
			Young:         p.Young,
			YoungIDs:      p.YoungIDs,
			OrderedAt:     p.OrderedAt,
			HourlyPrice:   p.HourlyPrice,
			MonthlyPrice:  p.MonthlyPrice,
			Reasons:       status.Reasons(p.Notes),
			OtherSizes:    p.OtherSizes,
			SiblingNodes:  p.SiblingNodes,
			Used:          p.Used,
			Capped:        p.Capped,
		},
	}
	for _, n := range p.API.Nodes {
		pool.Nodes = append(pool.Nodes, Node{Name: n.Name, State: n.State, DropletID: n.DropletID})
	}
	return pool
}

func (p Pool) open() survey.Pool {
	s := p.Status
	settings, _ := pooltags.Parse(s.Settings) // the reasons say what was wrong with them
	pool := survey.Pool{
		API: doks.Pool{
			ID: p.ID, Name: p.Name, Size: p.Size, Count: p.Count, Tags: p.Tags, Labels: p.Labels, Taints: p.Taints,
			AutoScale: p.AutoScale, MinNodes: p.MinNodes, MaxNodes: p.MaxNodes,
		},
		PoolStatus: nodepools.PoolStatus{
			ID:            p.ID,
			Name:          p.Name,
			Size:          p.Size,
			GroupID:       s.GroupID,
			Parent:        s.Parent,
			Owner:         s.Owner,
			OptedIn:       s.OptedIn,
			FromFlag:      s.FromFlag,
			Settings:      settings,
			ConfiguredMin: s.ConfiguredMin,
			ConfiguredMax: s.ConfiguredMax,
			ScheduledMin:  s.ScheduledMin,
			MovesFrom:     s.MovesFrom,
			Min:           s.Min,
			Max:           s.Max,
			Target:        s.Target,
			Running:       s.Running,
			Pending:       s.Pending,
			Failed:        s.Failed,
			Deleting:      s.Deleting,
			Open:          s.Open,
			Young:         s.Young,
			YoungIDs:      s.YoungIDs,
			OrderedAt:     s.OrderedAt,
			HourlyPrice:   s.HourlyPrice,
			MonthlyPrice:  s.MonthlyPrice,
		},
		OtherSizes: s.OtherSizes, SiblingNodes: s.SiblingNodes, Used: s.Used, Capped: s.Capped,
	}
	for _, n := range p.Nodes {
		pool.API.Nodes = append(pool.API.Nodes, doks.Node{Name: n.Name, State: n.State, DropletID: n.DropletID})
	}
	for _, reason := range s.Reasons {
		pool.Notes = append(pool.Notes, reason.Note())
	}
	return pool
}
