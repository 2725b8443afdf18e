package rules

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// causesIn returns the value of each constant of the type Cause that a file declares.
func causesIn(t *testing.T, path string) (causes []Cause) {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
	require.NoError(t, err)
	for node := range ast.Preorder(file) {
		spec, ok := node.(*ast.ValueSpec)
		if !ok || fmt.Sprint(spec.Type) != "Cause" {
			continue
		}
		for _, value := range spec.Values {
			text, err := strconv.Unquote(value.(*ast.BasicLit).Value)
			require.NoError(t, err)
			causes = append(causes, Cause(text))
		}
	}
	return causes
}

func TestTheRuleOfEachFileIsListedOnceWithACauseAndARemedy(t *testing.T) {
	paths, err := filepath.Glob("*.go")
	require.NoError(t, err)
	var declared, listed []Cause
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") ||
			slices.Contains([]string{"rules.go", "placement.go", "surge.go", "consent.go"}, path) {
			continue
		}
		causes := causesIn(t, path)
		assert.NotEmpty(t, causes, "%s declares no cause", path)
		declared = append(declared, causes...)
	}
	for _, r := range All() {
		assert.NotEmpty(t, r.Cause)
		assert.NotEmpty(t, r.Remedy, r.Cause)
		assert.NotContains(t, listed, r.Cause)
		listed = append(listed, r.Cause)
	}
	assert.ElementsMatch(t, declared, listed)
}
