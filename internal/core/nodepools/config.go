package nodepools

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/schedule"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

const defaultRefreshInterval = 30 * time.Second

// Config is the cloud config.
type Config struct {
	// ClusterID is the cluster's UUID.
	ClusterID string
	// Set at most one of Token and TokenFile. With neither, the token comes from
	// DIGITALOCEAN_ACCESS_TOKEN, DIGITALOCEAN_TOKEN or DO_ACCESS_TOKEN.
	Token Token
	// TokenFile is read for every request, so a rotated token needs no restart.
	TokenFile string
	// URL is the API's address; empty means DigitalOcean's.
	URL string
	// RefreshInterval is how old the pool list may get while nothing is changing.
	// Nil means 30 seconds, and zero lists on every Refresh.
	RefreshInterval *time.Duration
	// MaxHourlyCost caps all opted-in pools together, in USD. Nil means no cap.
	MaxHourlyCost *float64
	// TimeZone is the IANA name of the zone that the windows in tags are in. Empty means UTC.
	TimeZone string
}

// Token is an API token. It prints and marshals as "[redacted]".
type Token string

const redacted = "[redacted]"

// Format implements fmt.Formatter.
func (Token) Format(f fmt.State, _ rune) { _, _ = f.Write([]byte(redacted)) }

// MarshalText implements encoding.TextMarshaler.
func (Token) MarshalText() ([]byte, error) { return []byte(redacted), nil }

// validate reports all that is wrong with the values that are set.
func (c Config) validate() error {
	var errs []error
	if c.Token != "" && c.TokenFile != "" {
		errs = append(errs, errors.New("token and token_file are both set; keep one"))
	}
	if doks.Redact(c.ClusterID) != c.ClusterID {
		errs = append(errs, errors.New("cluster_id holds an API token; put the cluster's UUID there"))
	}
	if _, err := doks.ParseURL(c.URL); err != nil {
		errs = append(errs, err)
	}
	if _, err := schedule.Zone(c.TimeZone); err != nil {
		errs = append(errs, err)
	}
	if c.RefreshInterval != nil && *c.RefreshInterval < 0 {
		errs = append(
			errs,
			errors.New("refresh_interval is negative; use a duration such as 30s, or 0s to list on every loop"),
		)
	}
	if cost := c.MaxHourlyCost; cost != nil && (*cost <= 0 || math.IsNaN(*cost) || math.IsInf(*cost, 0)) {
		errs = append(errs, errors.New("max_hourly_cost must be above zero; leave it out for no budget"))
	}
	return errors.Join(errs...)
}

func (c Config) refreshInterval() time.Duration {
	if c.RefreshInterval == nil {
		return defaultRefreshInterval
	}
	return *c.RefreshInterval
}
