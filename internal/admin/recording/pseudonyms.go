package recording

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
)

// leftOut stands for a sentence, which may name what no longer exists.
const leftOut = "(left out)"

var (
	// A token is what gets a pseudonym: a UUID, or else a word or a number.
	uuidToken = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	token     = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[\pL\pN]+`)
	// publicKey matches the keys of labels, annotations and taints in the domains of Kubernetes, DigitalOcean and the
	// GPU makers. Users name their own roles and restrictions in two of those.
	publicKey = regexp.MustCompile(
		`^(([a-z0-9-]+\.)*(kubernetes\.io|k8s\.io|digitalocean\.com|cilium\.io|karpenter\.sh|` +
			`nvidia\.com|amd\.com)|doks-autoscaler|rdma)/[\w.-]+$|^hugepages-\w+$`,
	)
	usersKey = regexp.MustCompile(`^node-(role|restriction)\.|\.node-restriction\.|^readiness\.k8s\.io/`)
	// publicStart matches what has a meaning before a name: a scheme, a kind, one of our tags, or a temporary
	// directory.
	publicStart = regexp.MustCompile(
		`^(digitalocean://|doks-placeholder://|terraform:|readiness\.k8s\.io/|` +
			`(k8s-)?cluster-autoscaler-sibling-of:|(/var)?/(tmp|run)(/|$))`,
	)
	workloadKey = regexp.MustCompile(`^(\w+) ([\w.-]+/[\w.-]+)$`)
)

// pseudonyms replaces each token of a text by itself, so that names which begin alike still do. It keeps their order,
// by which the planner breaks ties, and that of numbers, by which a node affinity can select.
type pseudonyms struct {
	// public holds the texts that mean something to the planner, and tell nothing about a user.
	public sets.Set[string]
	tokens map[string]string
	// texts holds each text that has been learned, and in the end its replacement. Most texts come many times.
	texts map[string]string
}

func newPseudonyms(c *survey.Cluster) *pseudonyms {
	p := &pseudonyms{tokens: map[string]string{}, texts: map[string]string{}, public: sets.New(
		"",
		"true",
		"false",
		"on-completion",
		metav1.NamespaceDefault,
		metav1.NamespaceSystem,
		corev1.DefaultSchedulerName,
		objects.OurName,
		"cpu",
		"memory",
		"pods",
		"storage",
		"ephemeral-storage",
		metav1.ObjectNameField,
		"dobs.csi.digitalocean.com",
		"terraform:default-node-pool",
		"v1",
		"apps/v1",
		"batch/v1",
		"Node",
		"Pod",
		"Deployment",
		"ReplicaSet",
		"StatefulSet",
		"DaemonSet",
		"Job",
		"CronJob",
		"ReplicationController",
		"pod-template-hash",
		"controller-revision-hash",
		"pod-template-generation",
		"deprecated.daemonset.template.generation",
		"CriticalAddonsOnly",
		doksnode.TaintCandidate,
		doksnode.TaintToBeDeleted,
		doksnode.TaintHeld,
		doksnode.TaintDraining,
		doksnode.TaintAvoid,
	)}
	// A size that has no node yet gets these labels and taints, and pods may select them.
	for slug := range c.Sizes {
		p.public.Insert(slug)
		if node := c.NextNode(doks.Pool{Size: slug}); node != nil {
			p.public.Insert(slices.Collect(maps.Keys(node.Labels))...)
			p.public.Insert(slices.Collect(maps.Values(node.Labels))...)
		}
	}
	return p
}

func (p *pseudonyms) isPublic(text string) bool {
	if _, key, _ := pooltags.Split(text); key != "" && key != pooltags.SiblingOf {
		// A tag that is not valid may hold anything.
		settings, _ := pooltags.Parse([]string{text})
		return len(settings.Tags(pooltags.Prefix)) > 0
	}
	return p.public.Has(text) || publicKey.MatchString(text) && !usersKey.MatchString(text)
}

// edit applies a change to each token of a text that is not public.
func (p *pseudonyms) edit(text string, change func(string) string) string {
	if parts := workloadKey.FindStringSubmatch(text); parts != nil {
		namespace, name, _ := strings.Cut(parts[2], "/")
		return p.edit(parts[1], change) + " " + p.edit(namespace, change) + "/" + p.edit(name, change)
	}
	switch {
	case p.isPublic(text):
		return text
	case strings.Contains(text, " "):
		return leftOut
	case strings.Contains(text, ","):
		items := strings.Split(text, ",")
		for i, item := range items {
			items[i] = p.edit(item, change)
		}
		return strings.Join(items, ",")
	}
	start := publicStart.FindString(text)
	return start + token.ReplaceAllStringFunc(text[len(start):], change)
}

func (p *pseudonyms) learn(text string) string {
	p.texts[text] = ""
	return text
}

func (p *pseudonyms) replace(text string) string { return p.texts[text] }

// assign gives each text that has been learned its replacement.
func (p *pseudonyms) assign() {
	for text := range p.texts {
		p.edit(text, func(token string) string {
			p.tokens[token] = ""
			return token
		})
	}
	p.nameTokens()
	for text := range p.texts {
		p.texts[text] = p.edit(text, func(token string) string { return p.tokens[token] })
	}
}

// nameTokens gives each token its pseudonym. A small number is its own, as it is an ordinal or a count of replicas.
func (p *pseudonyms) nameTokens() {
	const smallNumbers = 10_000
	var uuids, numbers, words []string
	for _, token := range slices.Sorted(maps.Keys(p.tokens)) {
		switch n, err := strconv.ParseUint(token, 10, 64); {
		case uuidToken.MatchString(token):
			uuids = append(uuids, token)
		case err != nil:
			words = append(words, token)
		case n < smallNumbers:
			p.tokens[token] = token
		default:
			numbers = append(numbers, token)
		}
	}
	for i, token := range uuids {
		p.tokens[token] = fmt.Sprintf("00000000-0000-4000-8000-%012d", i+1)
	}
	slices.SortStableFunc(numbers, func(a, b string) int { return cmp.Compare(len(a), len(b)) })
	for i, token := range numbers {
		p.tokens[token] = strconv.Itoa(smallNumbers + i)
	}
	digits := len(strconv.Itoa(len(words)))
	for i, token := range words {
		p.tokens[token] = fmt.Sprintf("n%0*d", digits, i+1)
	}
}
