package recording

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// Anonymize returns a copy in which every name, label, tag, path and id is replaced, and all free text is left out.
// Equal texts stay equal, so the commands come to the same figures.
func (r *Recording) Anonymize() (*Recording, error) {
	// A copy through JSON shares nothing, so no text is replaced twice.
	var text bytes.Buffer
	if err := r.Encode(&text); err != nil {
		return nil, err
	}
	var copied Recording
	if err := json.Unmarshal(text.Bytes(), &copied); err != nil {
		return nil, err
	}
	names := newPseudonyms(r.Open())
	rewrite(reflect.ValueOf(&copied), names.learn)
	names.assign()
	rewrite(reflect.ValueOf(&copied), names.replace)
	copied.Anonymized = true
	return &copied, nil
}

// rewrite changes every text that a value reaches, so that a field which is added later cannot give a name away. It
// leaves the named types of string, which both APIs use for fixed sets of words, and the fields that are tagged
// anonymize:"keep".
func rewrite(v reflect.Value, change func(string) string) {
	switch v.Kind() {
	case reflect.String:
		if slices.Contains(
			[]reflect.Type{
				reflect.TypeFor[string](),
				reflect.TypeFor[types.UID](),
				reflect.TypeFor[corev1.ResourceName](),
			},
			v.Type(),
		) {
			v.SetString(change(v.String()))
		}
	case reflect.Pointer:
		if v.IsNil() {
			return
		}
		if node, is := reflect.TypeAssert[*corev1.Node](v); is {
			defer rewriteRecords(node, change)()
		}
		rewrite(v.Elem(), change)
	case reflect.Slice:
		for i := range v.Len() {
			rewrite(v.Index(i), change)
		}
	case reflect.Map:
		rewriteMap(v, change)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && field.Tag.Get("anonymize") != "keep" && !isFixedWord(field) {
				rewrite(value, change)
			}
		}
	}
}

// isFixedWord reports whether a field of a Kubernetes object holds no name, though its type is a plain string.
func isFixedWord(field reflect.StructField) bool {
	return slices.Contains([]string{"Reason", "Effect", "StrVal", "DeclaredFeatures"}, field.Name)
}

func rewriteMap(v reflect.Value, change func(string) string) {
	if v.IsNil() {
		return
	}
	rewritten := reflect.MakeMap(v.Type())
	copyOf := func(part reflect.Value) reflect.Value {
		copied := reflect.New(part.Type()).Elem()
		copied.Set(part)
		rewrite(copied, change)
		return copied
	}
	for key, value := range v.Seq2() {
		rewritten.SetMapIndex(copyOf(key), copyOf(value))
	}
	v.Set(rewritten)
}

// rewriteRecords takes our annotations that have a form of their own off a Node, and returns the function that puts
// them back.
func rewriteRecords(node *corev1.Node, change func(string) string) (restore func()) {
	kept := map[string]string{}
	if record := disruption.RecordOn(node); record != nil {
		rewrite(reflect.ValueOf(record), change)
		text, _ := json.Marshal(record) // it has been read from JSON
		kept[doksnode.Move] = string(text)
	}
	if _, requested := node.Annotations[doksnode.Replace]; requested {
		kept[doksnode.Replace] = rules.ConsentOn(node).Request()
	}
	delete(node.Annotations, doksnode.Move)
	delete(node.Annotations, doksnode.Replace)
	return func() { maps.Copy(node.Annotations, kept) }
}
