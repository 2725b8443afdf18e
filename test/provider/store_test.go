package provider_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2/textlogger"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

func TestADamagedStoreIsReportedAndWrittenAgain(t *testing.T) {
	for name, damage := range map[string]string{
		"not JSON":           `{"pools":`,
		"the wrong type":     `{"pools":[1]}`,
		"an endless number":  `{"pools":{"ID":{"allocatable":{"cpu":"1e999999999"}}}}`,
		"a time to come":     `{"creating":{"ID-s-4vcpu-8gb":99999999999}}`,
		"impossible orders":  `{"open":{"ID":{"count":3,"orders":-7}}}`,
		"a label of no name": `{"pools":{"ID":{"labels":{"a b":"c"},"allocatable":{"cpu":"1"}}}}`,
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				k, options := f.kubernetes()
				f.p.SetTags(enabled("size:" + medium)...)
				k.stored = []byte(strings.ReplaceAll(damage, "ID", f.p.ID()))
				f.start(options...)
				f.run(loop)
				assert.Len(f, f.log.Lines("Warning", "damaged"), 1)
				assert.True(f, json.Valid(k.stored))
				assert.Contains(f, string(k.stored), "1895m")
				f.grow(f.sibling(medium), 1)

				f.start(options...)
				assert.Len(f, f.log.Lines("Warning", "damaged"), 1, "what was written is sound")
			})
		})
	}
}

func TestAStoreThatIsDeletedOrEditedIsWrittenAgain(t *testing.T) {
	for _, tampered := range [][]byte{nil, []byte("oops")} {
		simulate(t, func(f *fixture) {
			k, options := f.kubernetes()
			f.start(options...)
			f.run(5 * time.Minute)
			assert.Empty(f, f.log.Lines("Warning"))
			saved := string(k.stored)
			k.stored = tampered
			f.run(time.Minute)
			assert.Equal(f, saved, string(k.stored))
			assert.Len(f, f.log.Lines("Warning", "written again"), 1)
		})
	}
}

func TestAStoredFigureThatNoNodeCanHaveIsIgnored(t *testing.T) {
	for _, cpu := range []string{"1m", "64"} {
		simulate(t, func(f *fixture) {
			f.p.Resize(0)
			f.add("Q", large, 1)
			time.Sleep(time.Minute)
			k, options := f.kubernetes()
			k.stored = []byte(`{"pools":{"` + f.p.ID() + `":{"allocatable":{"cpu":"` + cpu + `"}}}}`)
			f.start(options...)
			assert.EqualValues(f, 1895, f.template(f.p).Status.Allocatable.Cpu().MilliValue())
		})
	}
}

func TestAPoolsNameStaysTextInTheLog(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.p.Rename("web\nE1229 forged\x1b[2J")
		var log bytes.Buffer
		g := f.start(nodepools.WithLogger(textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(&log)))))
		f.grow(g, 1)
		require.Error(f, g.IncreaseSize(f.Context(), 99))
		assert.NotContains(f, log.String()+g.Debug(), "\x1b")
		for line := range strings.Lines(log.String()) {
			assert.Regexp(f, `^[IW]\d{4} .* (report|log|outcome|templates)\.go:\d+\] `, line)
		}
	})
}
