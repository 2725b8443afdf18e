package operator

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

func TestNodesFitsATerminalWhateverTheNames(t *testing.T) {
	inWorld(t, func(w *world) {
		long := w.AddPool(dokstest.PoolSpec{
			Name:  strings.Repeat("production-", 5) + "workers",
			Size:  "g-8vcpu-32gb",
			Count: 2,
			Tags:  tags("enabled:true max:5 consolidate-after:5m"),
		}).State()
		w.join()
		w.daemon()
		w.pod(strings.Repeat("long-", 12)+"name", "", "7", long.Nodes[0].Name)
		table := w.succeed("nodes").stdout
		for line := range strings.Lines(table) {
			assert.LessOrEqual(t, utf8.RuneCountInString(line), output.Width+1, line)
		}
		for _, n := range long.Nodes {
			assert.Contains(t, table, "…"+n.Name[len(n.Name)-6:]+" ")
		}
		assert.Contains(t, table, "goes in 1")
		assert.Contains(t, w.succeed("nodes -o json").stdout, long.Nodes[0].Name)
	})
}

func TestAWatchOfNodesShowsEachChangeAndOutlastsAFailure(t *testing.T) {
	inWorld(t, func(w *world) {
		nodes := w.fixed(2)
		ctx, cancel := context.WithTimeout(w.t.Context(), time.Hour)
		defer cancel()
		go func() {
			time.Sleep(time.Minute + time.Second)
			w.Inject(dokstest.Fault{Times: 3})
			time.Sleep(time.Minute)
			w.pod("api", "ReplicaSet", "2", nodes[0].Name)
		}()
		r := w.exec(ctx, "nodes", "--watch", "--cluster="+dokstest.ClusterName)
		assert.Zero(t, r.status)
		assert.Equal(t, 2, strings.Count(r.stdout, "NAME"), r.stdout)
		assert.Equal(t, 1, strings.Count(r.stderr, "still trying"), r.stderr)
		assert.Less(t, w.RequestCount(), 750, "the autoscaler shares the token")
	})
}

func TestNamesStayTextInHTMLAndNothingIsLoaded(t *testing.T) {
	inWorld(t, func(w *world) {
		w.web.Rename(`"><img src=x onerror=alert(1)></title></svg><script>`)
		for i, n := range w.fixed(3) {
			w.pod(fmt.Sprint("<script>", i), "ReplicaSet", "1", n.Name)
		}
		for _, command := range []string{"savings", "report"} {
			page := w.succeed(command + " -o html").stdout
			assert.Contains(t, page, "&lt;img src=x")
			assert.Contains(t, page, "<svg")
			for _, markup := range []string{"<img", "<script", "<link", "href=", "url(", "@import"} {
				assert.NotContains(t, page, markup)
			}
		}
	})
}
