package docs

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	root = "../.."
	// published is how a page that is read outside the repository, such as the chart's README, links into it.
	published = "https://github.com/doks-autoscaler/doks-autoscaler/blob/main/"
)

var (
	fenced      = regexp.MustCompile("(?s)```.*?```")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func prose(t *testing.T, page string) string {
	t.Helper()
	data, err := os.ReadFile(page)
	require.NoError(t, err)
	return fenced.ReplaceAllString(string(data), "")
}

// anchors names a page's headings as GitHub does.
func anchors(text string) (names []string) {
	seen := map[string]int{}
	for _, m := range heading.FindAllStringSubmatch(text, -1) {
		name := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-")
		seen[name]++
		if seen[name] > 1 {
			name = fmt.Sprintf("%s-%d", name, seen[name]-1)
		}
		names = append(names, name)
	}
	return names
}

func pages(t *testing.T) (all []string) {
	t.Helper()
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md", "charts/*/*.md"} {
		found, err := filepath.Glob(filepath.Join(root, pattern))
		require.NoError(t, err)
		require.NotEmpty(t, found, pattern)
		all = append(all, found...)
	}
	return all
}

func TestLinksResolve(t *testing.T) {
	for _, page := range pages(t) {
		for _, m := range link.FindAllStringSubmatch(prose(t, page), -1) {
			path, anchor, _ := strings.Cut(m[1], "#")
			target := filepath.Join(filepath.Dir(page), path)
			switch inside, isOurs := strings.CutPrefix(path, published); {
			case isOurs:
				target = filepath.Join(root, inside)
			case strings.Contains(path, "://"):
				continue
			case path == "":
				target = page
			}
			if _, err := os.Stat(target); assert.NoError(t, err, "%s links to %s", page, m[1]) && anchor != "" {
				assert.Contains(t, anchors(prose(t, target)), anchor, "%s links to %s", page, m[1])
			}
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	readme := prose(t, filepath.Join(root, "README.md"))
	for _, page := range pages(t) {
		if path := strings.TrimPrefix(filepath.ToSlash(page), root+"/"); strings.HasPrefix(path, "docs/") {
			assert.Contains(t, readme, "("+path+")")
		}
	}
}

func TestEachAlertLinksToItsSteps(t *testing.T) {
	rules := prose(t, filepath.Join(root, "charts", "doks-autoscaler", "alerts.yaml"))
	headings := anchors(prose(t, filepath.Join(root, "docs", "alerts.md")))
	alerts := regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(rules, -1)
	require.NotEmpty(t, alerts)
	for _, m := range alerts {
		anchor := strings.ToLower(m[1])
		assert.Contains(t, rules, "runbook_url: "+published+"docs/alerts.md#"+anchor+"\n")
		assert.Contains(t, headings, anchor)
	}
}
