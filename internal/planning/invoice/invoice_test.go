package invoice

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const day = 24 * 3600

func TestCharge(t *testing.T) {
	hundred := RateOf(0.14881, 100)
	for name, c := range map[string]struct {
		rate  Rate
		usage Usage
		want  float64
	}{
		// These four follow the examples of DigitalOcean's pricing page.
		"three nodes for 27 days, an hour and 20 seconds": {hundred, Usage{3: 2_336_420}, 289.73},
		"three nodes for 27 days":                         {hundred, Usage{3: 27 * day}, 3 * 648 * 100.0 / 672},
		"three nodes for more than 28 days":               {hundred, Usage{3: 31 * day}, 300},
		"three nodes for 20 seconds":                      {hundred, Usage{3: 20}, 0.03},

		"the emptiest days are the free ones": {hundred, Usage{5: 7 * day, 3: 20 * day, 1: 4 * day},
			(5*7 + 3*20 + 1) * 100.0 / 28},
		"time without a node uses no cap":       {hundred, Usage{0: 10 * day, 2: 21 * day}, 150},
		"the minimum is on the sum":             {hundred, Usage{3: 20, 1: 3600}, 0.15},
		"a dear node pays for a minute":         {RateOf(3.39, 2522.16), Usage{1: 20}, 3.39 / 60},
		"a size without a cap pays every hour":  {RateOf(3.39, 2522.16), Usage{1: 31 * day}, 2522.16},
		"so does one without a monthly price":   {RateOf(0.1, 0), Usage{1: 31 * day}, 74.4},
		"a size without a price is not guessed": {RateOf(0, 0), Usage{1: day}, 0},
		"a pool that had no node":               {hundred, Usage{0: day, 4: 0}, 0},
	} {
		assert.InDelta(t, c.want, c.rate.Charge(c.usage), 0.006, name)
	}
}

func TestANodeThatChangesPoolIsPaidForMoreHours(t *testing.T) {
	rate := RateOf(0.14286, 96)
	assert.InDelta(
		t,
		744.0/672,
		(rate.Charge(Usage{1: 15 * day})+rate.Charge(Usage{1: 16 * day}))/rate.Charge(Usage{1: 31 * day}),
		1e-9,
	)
}

func TestTheCapComesFromTheTwoPrices(t *testing.T) {
	assert.InDelta(t, 24, RateOf(0.03571, 24).Monthly(), 1e-9)
	assert.InDelta(t, 4, RateOf(0.00595, 4).Monthly(), 1e-9)
	assert.InDelta(t, 73, RateOf(0.1, 73).Monthly(), 1e-9)
	assert.Zero(t, RateOf(0.1, 73).CapHours)
}

func TestPlusRepeatsACycle(t *testing.T) {
	before := Usage{1: 100}
	assert.Equal(t, Usage{1: 100 + 2700, 4: 900}, before.Plus(time.Hour, Usage{1: 30, 4: 10}))
	assert.Equal(t, Usage{1: 100}, before)
}
