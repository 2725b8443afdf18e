package operator

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSetSizes(t *testing.T) {
	inWorld(t, func(w *world) {
		out := w.succeed("pools set web --size-family g --size m-2vcpu-16gb --size C-4").stdout
		assert.Contains(t, out, "c-4, g-2vcpu-8gb, g-8vcpu-32gb, m-2vcpu-16gb")
		assert.Subset(t, w.web.State().Tags, tags("size-family:g size:m-2vcpu-16gb size:c-4"))
		assert.Contains(t, w.succeed("pools set web --size c-4,m-2vcpu-16gb").stdout, "already set")

		w.succeed("pools set web --size c-8 --unset size-family")
		assert.Subset(t, w.web.State().Tags, tags("size:c-8"))
		for _, gone := range tags("size-family:g size:m-2vcpu-16gb size:c-4") {
			assert.NotContains(t, w.web.State().Tags, gone)
		}
		assert.Len(t, w.Pools(), 2, "a command creates no pool")
	})
}

func TestSetRefusesSizesThatWouldBringInNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		sibling := w.sibling("c-4", 1).State().Name
		for line, want := range map[string]string{
			"web --size s-2vcpu-4g": "did you mean s-2vcpu-4gb?", "web --size-family gpu": "never includes GPU sizes",
			"web --size=": "the slug of a size", "web --size-family s-2vcpu": "before its first dash",
			sibling + " --max 3": "set them there",
		} {
			assert.Contains(t, w.run("pools set "+line).stderr, want)
		}
		assert.Empty(t, w.Writes())
	})
}

func TestPoolsShowsAFamilyTogether(t *testing.T) {
	inWorld(t, func(w *world) {
		w.web.SetTags(tags("enabled:true min:2 max:10 size-family:c size:s-2vcpu-4gb")...)
		w.system.SetTags(tags("enabled:true max:2")...)
		w.sibling("s-2vcpu-4gb", 2)
		w.sibling("c-4", 1)
		w.golden("pools-family.txt", w.succeed("pools").stdout)
		w.SetDropletLimit(12, 0)
		w.succeed("doctor")
	})
}
