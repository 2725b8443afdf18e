package digitalocean

import (
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// Config is the cloud config.
type Config struct {
	// ClusterID is the cluster's UUID.
	ClusterID string
	// Set at most one of Token and TokenFile. With neither, the token comes from DIGITALOCEAN_ACCESS_TOKEN,
	// DIGITALOCEAN_TOKEN or DO_ACCESS_TOKEN.
	Token Token
	// TokenFile is read for every request, so a rotated token needs no restart.
	TokenFile string
	// URL is the API's address. Empty means DigitalOcean's.
	URL string
	// RefreshInterval is how old the list of pools may get while nothing is changing. Nil means 30 seconds, and zero
	// lists on every Refresh.
	RefreshInterval *time.Duration
	// MaxHourlyCost caps all opted-in pools together, in USD. Nil means no cap.
	MaxHourlyCost *float64
	// TimeZone is the IANA name of the zone that the windows in tags are in. Empty means UTC.
	TimeZone string
}

// Token is a string that holds an API token. It prints and marshals as "[redacted]".
type Token = nodepools.Token

// LoadConfig reads a cloud config file; see [ParseConfig].
func LoadConfig(path string) (config Config, warnings []string, err error) {
	read, warnings, err := nodepools.LoadConfig(path)
	return Config(read), warnings, err
}

// ParseConfig reads a cloud config in JSON or YAML, and reports all its errors together. Unknown keys are warnings.
func ParseConfig(data []byte) (config Config, warnings []string, err error) {
	read, warnings, err := nodepools.ParseConfig(data)
	return Config(read), warnings, err
}
