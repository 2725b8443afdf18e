// Package doctl reads the token that `doctl auth init` has saved.
package doctl

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/textfile"
)

// ContextEnv names a context, for doctl and for us.
const ContextEnv = "DIGITALOCEAN_CONTEXT"

// Login is one of doctl's contexts.
type Login struct {
	// Context is empty if doctl has not been set up, and Token also if it has none for that context.
	Context, Token string
	// FromKubeconfig is set if the kubeconfig chose the context over doctl's current one.
	FromKubeconfig bool
}

// Find returns the context that [ContextEnv] names, else the one that the kubeconfig does, else doctl's current one.
func Find(inKubeconfig string) (Login, error) {
	dir, err := os.UserConfigDir()
	if err != nil {
		return Login{}, nil //nolint:nilerr // without a home there is no doctl
	}
	path := filepath.Join(dir, "doctl", "config.yaml")
	data, err := textfile.Read(path, 1<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return Login{}, nil
	}
	if err != nil {
		return Login{}, fmt.Errorf("cannot read doctl's config: %w", err)
	}
	// The contexts stay undecoded, so that only the wanted one has to be a token.
	var config struct {
		Context  string
		Token    string               `yaml:"access-token"`
		Contexts map[string]yaml.Node `yaml:"auth-contexts"`
	}
	// The parser's error may quote a token.
	if yaml.Unmarshal(data, &config) != nil {
		return Login{}, fmt.Errorf("%s is not doctl's YAML; run doctl auth init", path)
	}
	current := strings.ToLower(cmp.Or(config.Context, "default"))
	chosen := os.Getenv(ContextEnv)
	login := Login{Context: strings.ToLower(cmp.Or(chosen, inKubeconfig, current)), Token: config.Token}
	login.FromKubeconfig = chosen == "" && login.Context != current
	if login.Context != "default" {
		login.Token = tokenOf(login.Context, config.Contexts)
	}
	return login, nil
}

// tokenOf returns a context's token, or "". An old doctl saved the context me@example.com as com under me@example.
func tokenOf(context string, entries map[string]yaml.Node) (token string) {
	if entry, ok := entries[context]; ok && entry.Decode(&token) == nil {
		return token
	}
	head, rest, dotted := strings.Cut(context, ".")
	var nested map[string]yaml.Node
	if entry, ok := entries[head]; !dotted || !ok || entry.Decode(&nested) != nil {
		return ""
	}
	return tokenOf(rest, nested)
}

// Renew returns the command line that makes a context's token work again. One from `doctl auth login` expires, and any
// call of doctl renews it. That comes first, as `doctl auth init` would end such a session.
func Renew(context string) string {
	flag := "--context=" + context
	return output.Command("doctl", "account", "get", flag) + " || " + output.Command("doctl", "auth", "init", flag)
}
