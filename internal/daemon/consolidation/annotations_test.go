package consolidation

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// A move that is sound, though nobody has ordered its node. The times are those of a synctest bubble.
const annotation = `{"version":1,"kind":"replace","started":"2000-01-01T00:00:00Z","nodes":["NODE"],"pods":1,"hourlySaving":0.3,` +
	`"gain":{"CHEAP":1},"lose":{"DEAR":0},"left":0,"deadline":"2000-01-01T00:20:00Z"}`

// edits returns what someone may make of it.
func edits() map[string]string {
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(annotation) }
	return map[string]string{
		"as it is":          annotation,
		"negative pods":     edit(`"pods":1`, `"pods":-1`, `"DEAR":0`, `"DEAR":1`),
		"a gain of 150":     edit(`"CHEAP":1`, `"CHEAP":150`),
		"no nodes":          edit(`["NODE"]`, `[]`),
		"another kind":      edit("replace", "teleport"),
		"a start to come":   edit("2000-01-01T00:00", "2999-01-01T00:00"),
		"no end":            edit("2000-01-01T00:20", "2999-01-01T00:20"),
		"negative failures": edit(`"left"`, `"failure":{"inARow":-5,"until":"2000-01-01T01:00:00Z"},"left"`),
		"not JSON":          "{",
	}
}

// annotate puts a text on the dear node, in a pool whose pods have to be left alone for too long for a move of our own.
func (w *world) annotate(text string) (read func() string) {
	w.dear.SetTags(append(pooltags.Settings{Enabled: new(true), Min: new(0), ScaleToZero: new(true)}.Tags(pooltags.Prefix), pooltags.Prefix+"consolidate-after:2h")...)
	w.run(time.Minute)
	name, nodes := w.dear.State().Nodes[0].Name, w.kube.CoreV1().Nodes()
	node, err := nodes.Get(w.Context(), name, metav1.GetOptions{})
	require.NoError(w, err)
	node.Annotations = map[string]string{doksnode.Move: strings.NewReplacer("NODE", name, "CHEAP", w.cheap.ID(), "DEAR", w.dear.ID()).Replace(text)}
	_, err = nodes.Update(w.Context(), node, metav1.UpdateOptions{})
	require.NoError(w, err)
	return func() string {
		node, err := nodes.Get(w.Context(), name, metav1.GetOptions{})
		require.NoError(w, err)
		return node.Annotations[doksnode.Move]
	}
}

func TestAnEditedAnnotationIsDroppedAndBuysNothing(t *testing.T) {
	for name, text := range edits() {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				read := w.annotate(text)
				w.restart()
				w.run(2 * time.Minute)
				assert.Empty(w, w.sim.Writes())
				assert.Empty(w, read())
				assert.Len(w, w.log.Lines("Warning: dropping a move"), 1)
				assert.Zero(w, w.group(w.dear).MinSize(), "nothing is held any more")
			})
		})
	}
}

func FuzzAnnotation(f *testing.F) {
	for _, text := range edits() {
		f.Add(text)
	}
	f.Add(strings.Replace(annotation, `"CHEAP":1`, `"CHEAP":0,"DEAR":1`, 1))
	f.Fuzz(func(t *testing.T, text string) {
		inWorld(t, func(w *world) {
			w.annotate(text)
			w.run(time.Minute)
			time.Sleep(time.Hour)
			w.run(time.Minute)
			assert.Empty(w, w.sim.Writes())
		})
	})
}
