package stored_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodetemplate"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/stored"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

const sound = `{"pools":{"a":{"labels":{"disk":"fast"},"allocatable":{"cpu":"1895m","memory":"3Gi"},"doubted":{"x":5},"poolLabels":["team"]}},` +
	`"sizes":{"c-4":{"cpu":"3890m"}},"creating":{"a-c-4":900},"open":{"a":{"count":5,"orders":2}},"siblings":{"b":"a"}}`

func TestDamageCostsOnlyWhatIsDamaged(t *testing.T) {
	d, err := stored.Parse(
		[]byte(
			`{"pools":{"a":{"allocatable":{"cpu":"1e999999999","memory":"3Gi"}},"b":7},"open":{"a":{"count":5,"orders":2}}}`,
		),
		time.Now(),
	)
	require.ErrorContains(t, err, `"cpu"`)
	assert.Len(t, d.Pools["a"].Allocatable, 1)
	assert.Equal(t, 2, d.Open["a"].Orders)
}

// Whatever is stored, what is read from it is sound, and gives a template that a node of the size can have.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{sound, "", "null", `{"pools":{"a":null}}`,
		`{"sizes":{"c-4":{"cpu":"-1","memory":"9999999999999999T"}}}`, `{"creating":{"a":1e30}}`} {
		f.Add([]byte(seed))
	}
	now := time.Unix(1000, 0)
	f.Fuzz(func(t *testing.T, data []byte) {
		d, _ := stored.Parse(data, now)
		for _, at := range d.Creating {
			require.Less(t, at, int64(2000))
		}
		for _, open := range d.Open {
			require.Positive(t, open.Orders)
		}
		node, _ := nodetemplate.Build(nodetemplate.Sources{
			Size:    doks.Size{VCPUs: 4, MemoryMiB: 8192},
			Learned: d.Pools["a"].With(nil, nil, now),
			OfSize:  d.Sizes["c-4"],
		})
		require.InDelta(t, 2500, node.Status.Allocatable.Cpu().MilliValue(), 1500)

		again, err := json.Marshal(d)
		require.NoError(t, err)
		_, err = stored.Parse(again, now)
		require.NoError(t, err, "%s", again)
	})
}
