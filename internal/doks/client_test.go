package doks_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const token = "a-secret-token"

func server(t *testing.T, handle http.HandlerFunc) string {
	t.Helper()
	s := httptest.NewServer(handle)
	t.Cleanup(s.Close)
	return s.URL
}

func client(t *testing.T, o doks.Options) *doks.Client {
	t.Helper()
	c, err := doks.New(o)
	require.NoError(t, err)
	t.Cleanup(c.CloseIdleConnections)
	return c
}

func talkingTo(t *testing.T, handle http.HandlerFunc) *doks.Client {
	t.Helper()
	return client(t, doks.Options{URL: server(t, handle), Token: token})
}

func TestTokenStaysAtItsHost(t *testing.T) {
	elsewhere := server(t, func(http.ResponseWriter, *http.Request) { t.Error("a request reached the other host") })
	c := talkingTo(t, func(w http.ResponseWriter, r *http.Request) {
		switch page := r.URL.Query().Get("page"); page {
		case "":
			http.Redirect(w, r, elsewhere, http.StatusTemporaryRedirect)
		case "1":
			fmt.Fprintf(w, `{"node_pools":[{"id":"a"}],"links":{"pages":{"next":"%s?page=2"}}}`, elsewhere)
		default:
			fmt.Fprint(w, `{"node_pools":[{"id":"b"}]}`)
		}
	})
	pools, err := c.Pools(t.Context(), "c")
	require.NoError(t, err)
	assert.Len(t, pools, 2)
	_, err = c.Pool(t.Context(), "c", "a")
	require.ErrorContains(t, err, "redirects are not followed")
}

func TestWritesAreSentOnce(t *testing.T) {
	for status, want := range map[int]doks.Kind{
		301: doks.Refused, 401: doks.Unauthorized, 403: doks.Forbidden, 404: doks.NotFound, 422: doks.Refused,
		429: doks.RateLimited, 500: doks.Unavailable, 504: doks.Timeout,
	} {
		var sent atomic.Int32
		c := talkingTo(t, func(w http.ResponseWriter, r *http.Request) {
			sent.Add(1)
			w.Header().Set("Location", "/moved")
			http.Error(w, "echo: "+r.Header.Get("Authorization")+strings.Repeat(".", 5000), status)
		})
		err := c.DeleteNode(t.Context(), "c", "p", "n", doks.Deletion{})
		assert.Equal(t, want, doks.KindOf(err), status)
		assert.NotContains(t, err.Error(), token)
		assert.Less(t, len(err.Error()), 600)
		require.Error(t, c.DeleteNode(t.Context(), "c", "p", "", doks.Deletion{}))
		require.Error(t, c.DeleteNode(t.Context(), "c", "p", "..", doks.Deletion{}))
		assert.EqualValues(t, 1, sent.Load())
	}
}

func TestUntrustworthyListsAreErrors(t *testing.T) {
	for want, reply := range map[string]func(page string) string{
		"holds no list":      func(string) string { return `{}` },
		"unreadable":         func(string) string { return `<html>` },
		"without an id":      func(string) string { return `{"node_pools":[null]}` },
		"impossible count":   func(string) string { return `{"node_pools":[{"id":"a","count":2000000000}]}` },
		"nodes but no count": func(string) string { return `{"node_pools":[{"id":"a","nodes":[{"id":"n"}]}]}` },
		"nothing new":        func(string) string { return `{"node_pools":[{"id":"a"}],"meta":{"total":2}}` },
		"limit of 100 pages": func(page string) string {
			return `{"node_pools":[{"id":"` + page +
				`"}],"meta":{"total":999}}`
		},
		"limit of 16 MiB": func(string) string { return `{"node_pools":["` + strings.Repeat("a", 40<<20) },
	} {
		c := talkingTo(t, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, reply(r.URL.Query().Get("page")))
		})
		_, err := c.Pools(t.Context(), "c")
		require.ErrorContains(t, err, want)
		assert.Equal(t, doks.Malformed, doks.KindOf(err))
	}
}

func TestResetIsReadAgainstTheServersClock(t *testing.T) {
	c := talkingTo(t, func(w http.ResponseWriter, _ *http.Request) {
		theirs := time.Now().Add(-5 * time.Hour)
		w.Header().Set("Date", theirs.UTC().Format(http.TimeFormat))
		w.Header().Set("Ratelimit-Reset", fmt.Sprint(theirs.Add(20*time.Minute).Unix()))
		w.WriteHeader(http.StatusTooManyRequests)
	})
	_, err := c.Sizes(t.Context())
	assert.Equal(t, doks.RateLimited, doks.KindOf(err))
	assert.WithinDuration(t, time.Now().Add(20*time.Minute), c.RateLimit().BlockedUntil, time.Minute)
}

func TestURLSpellingsMeanTheSame(t *testing.T) {
	for _, address := range []string{"", "https://api.digitalocean.com", "https://api.digitalocean.com/",
		" HTTPS://api.digitalocean.com/v2/ "} {
		u, err := doks.ParseURL(address)
		require.NoError(t, err)
		assert.Equal(t, "https://api.digitalocean.com/", u.String())
	}
	for address, ok := range map[string]bool{"http://localhost:1": true, "http://[::1]:1": true,
		"http://127.0.0.1.example.com": false} {
		_, err := doks.ParseURL(address)
		assert.Equal(t, ok, err == nil, address)
	}
}

func TestTokenSources(t *testing.T) {
	var got atomic.Pointer[string]
	url := server(t, func(_ http.ResponseWriter, r *http.Request) { got.Store(new(r.Header.Get("Authorization"))) })
	sends := func(c *doks.Client) string {
		require.NoError(t, c.DeleteNode(t.Context(), "c", "p", "n", doks.Deletion{}))
		return strings.TrimPrefix(*got.Load(), "Bearer ")
	}
	file := doks.Options{URL: url, TokenFile: filepath.Join(t.TempDir(), "token")}
	save := func(content string) { require.NoError(t, os.WriteFile(file.TokenFile, []byte(content), 0o600)) }

	for _, content := range []string{"abc\n", "abc\r\n", "\ufeffabc", "\xff\xfea\x00b\x00c\x00\r\x00\n\x00"} {
		save(content)
		assert.Equal(t, "abc", sends(client(t, file)))
	}
	running := client(t, file)
	for content, want := range map[string]string{"": "is empty", token + "\x00\x9f": "binary data",
		token + "\nsecond": "line breaks"} {
		save(content)
		_, err := doks.New(file)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, file.TokenFile)
		assert.NotContains(t, err.Error(), token)
		assert.Equal(t, "abc", sends(running), "a damaged file does not displace a good token")
	}
	_, err := doks.New(doks.Options{URL: url, TokenFile: "dop_v1_0123"})
	assert.NotContains(t, err.Error(), "0123")

	for _, name := range doks.TokenVariables() {
		t.Setenv(name, "from-"+name+"\n")
	}
	for _, name := range doks.TokenVariables() {
		assert.Equal(t, "from-"+name, sends(client(t, doks.Options{URL: url})))
		t.Setenv(name, "")
	}
	_, err = doks.New(doks.Options{URL: url})
	require.ErrorContains(t, err, "no API token")
}

func TestAReadOnlyTransportSendsNoWrite(t *testing.T) {
	sim := dokstest.New()
	pool := sim.AddPool(dokstest.PoolSpec{Name: "web", Count: 1})
	c, err := doks.New(doks.Options{
		URL:       dokstest.URL,
		Token:     dokstest.Token,
		Transport: doks.ReadOnly(sim.Transport()),
	})
	require.NoError(t, err)
	_, err = c.Pools(t.Context(), dokstest.ClusterID)
	require.NoError(t, err)
	err = c.DeletePool(t.Context(), dokstest.ClusterID, pool.ID())
	require.ErrorContains(t, err, "this is a dry run")
	assert.Equal(t, doks.Refused, doks.KindOf(err))
	assert.Empty(t, sim.Writes())
}
