package consolidation

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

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
		"negative memory":   edit(`"left"`, `"baseline":{"memory":{"a":-1}},"left"`),
		"long past":         edit("2000-01-01T", "1999-01-01T"),
		"not JSON":          "{",
	}
}

// annotate puts a text on the dear node, in a pool whose pods have to be left alone for too long for a move of our own.
func (w wasteful) annotate(text string) (read func() string) {
	w.dear.SetTags(tags("consolidate-after:24h")...)
	w.editNode(w.node, func(node *corev1.Node) {
		node.Annotations = map[string]string{doksnode.Move: strings.NewReplacer("NODE", w.node, "CHEAP", w.cheap.ID(), "DEAR", w.dear.ID()).Replace(text)}
	})
	return func() (text string) {
		w.editNode(w.node, func(node *corev1.Node) { text = node.Annotations[doksnode.Move] })
		return text
	}
}

func TestAnEditedAnnotationIsDroppedAndBuysNothing(t *testing.T) {
	for name, text := range edits() {
		t.Run(name, func(t *testing.T) {
			inWasteful(t, func(w wasteful) {
				read := w.annotate(text)
				w.run(2 * time.Minute)
				assert.Empty(w, w.sim.Writes())
				assert.Empty(w, read())
				assert.Empty(w, w.marked())
				assert.Len(w, w.log.Lines("Warning: dropping a move"), 1)
				assert.Zero(w, w.Provider.NodeGroup(w.cheap.ID()).MinSize(), "nothing is held any more")
			})
		})
	}
}

// The release that left the drain to the autoscaler wrote no baseline.
func TestAMoveOfTheLastReleaseIsFinished(t *testing.T) {
	for _, left := range []string{`"left":0`, `"left":1`} {
		inWasteful(t, func(w wasteful) {
			w.annotate(strings.Replace(annotation, `"left":0`, left, 1))
			w.restart()
			require.NoError(w, w.Provider.NodeGroup(w.cheap.ID()).IncreaseSize(w.Context(), 1))
			w.restart()
			w.assertMoved()
		})
	}
}

func FuzzAnnotation(f *testing.F) {
	for _, text := range edits() {
		f.Add(text)
	}
	f.Add(strings.Replace(annotation, `"CHEAP":1`, `"CHEAP":0,"DEAR":1`, 1))
	f.Fuzz(func(t *testing.T, text string) {
		inWasteful(t, func(w wasteful) {
			w.annotate(text)
			w.run(time.Minute)
			time.Sleep(time.Hour)
			w.run(time.Minute)
			assert.Empty(w, w.sim.Writes())
			assert.Empty(w, w.evictions)
		})
	})
}
