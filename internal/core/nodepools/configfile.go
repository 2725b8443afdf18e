package nodepools

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/keyvalue"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/suggest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/textfile"
)

// A real config takes a few hundred bytes.
const maxConfigSize = 64 << 10

// LoadConfig reads a cloud config file; see [ParseConfig].
func LoadConfig(path string) (cfg Config, warnings []string, err error) {
	data, err := textfile.Read(path, maxConfigSize)
	if err != nil {
		return Config{}, nil, fmt.Errorf("cannot read the cloud config: %s", doks.Redact(err.Error()))
	}
	if cfg, warnings, err = ParseConfig(data); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return cfg, warnings, err
}

// ParseConfig reads a cloud config in JSON or YAML, and reports all its errors together.
// Unknown keys are warnings. The cluster and the token may be absent: [New] needs them.
func ParseConfig(data []byte) (cfg Config, warnings []string, err error) {
	if len(data) > maxConfigSize {
		return Config{}, nil, fmt.Errorf(
			"the cloud config is larger than the limit of %d KiB; check that it is the right file",
			maxConfigSize>>10,
		)
	}
	entries, err := keyvalue.Parse(data)
	if err != nil {
		return Config{}, nil, fmt.Errorf("the cloud config %w", err)
	}
	setters := cfg.setters()
	seen := map[string]string{}
	var errs []error
	var forGRPCClient bool
	for _, e := range entries {
		key := strings.ToLower(e.Key)
		set, known := setters[key]
		previous, repeated := seen[key]
		switch {
		case !known:
			forGRPCClient = forGRPCClient || key == "address" || key == "grpc_timeout"
			warnings = append(warnings, unknownKey(e, slices.Sorted(maps.Keys(setters))))
		case e.Nested:
			errs = append(errs, fmt.Errorf("%s on line %d must be a single value, not a list or a map", key, e.Line))
		case e.Value == "":
		case repeated && previous != e.Value:
			errs = append(errs, fmt.Errorf("%s is set again, to another value, on line %d; keep one", key, e.Line))
		default:
			seen[key] = e.Value
			errs = append(errs, set(e.Value))
		}
	}
	if forGRPCClient && cfg.ClusterID == "" {
		return Config{}, nil, errors.New("this is the autoscaler's gRPC client config (address, grpc_timeout); " +
			"give it to cluster-autoscaler, and give the provider the cloud config with cluster_id and the token")
	}
	if err := errors.Join(append(errs, cfg.validate())...); err != nil {
		return Config{}, warnings, err
	}
	return cfg, warnings, nil
}

// setters never quote a value in an error: it could be a token on the wrong line.
func (c *Config) setters() map[string]func(string) error {
	text := func(place *string) func(string) error {
		return func(v string) error { *place = v; return nil }
	}
	return map[string]func(string) error{
		"cluster_id": text(&c.ClusterID),
		"token":      text((*string)(&c.Token)),
		"token_file": text(&c.TokenFile),
		"time_zone":  text(&c.TimeZone),
		"url":        text(&c.URL),
		"refresh_interval": func(v string) error {
			d, err := time.ParseDuration(v)
			if err != nil {
				return errors.New("refresh_interval must be a duration with its unit, such as 30s")
			}
			c.RefreshInterval = &d
			return nil
		},
		"max_hourly_cost": func(v string) error {
			cost, err := strconv.ParseFloat(v, 64)
			if err != nil {
				return errors.New("max_hourly_cost must be a plain number of US dollars, such as 12.50")
			}
			c.MaxHourlyCost = &cost
			return nil
		},
	}
}

// plainKey is what is safe to quote: no token is this short and free of digits.
var plainKey = regexp.MustCompile(`^[A-Za-z_. -]{1,32}\d?$`)

func unknownKey(e keyvalue.Entry, known []string) string {
	if !plainKey.MatchString(e.Key) {
		return fmt.Sprintf("the unknown key on line %d is ignored; the keys are %s", e.Line, strings.Join(known, ", "))
	}
	return fmt.Sprintf(
		"unknown key %q is ignored; did you mean %q?",
		e.Key,
		suggest.Nearest(strings.ToLower(e.Key), known),
	)
}
