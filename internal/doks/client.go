// Package doks is the DigitalOcean API behind deadlines, the rate limit, a token
// source and errors that callers act on.
//
// Writes are sent once. They are not idempotent, so only a caller that has read back
// what happened can decide to repeat one; godo's own retries stay off.
package doks

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/digitalocean/godo"

	"github.com/doks-autoscaler/doks-autoscaler/internal/version"
)

const (
	defaultURL = "https://api.digitalocean.com"
	// RequestTimeout is the deadline of one HTTP request.
	RequestTimeout = 8 * time.Second
	// MaxLag is how far a read is assumed to trail the truth, at most.
	MaxLag = 90 * time.Second
	// A listing of 1,000 nodes takes about 250 KiB, and has 6,000 values. Those cost memory even when empty.
	maxResponse, maxValues = 16 << 20, 250_000
	// readAttempts bounds how often a read is sent again after a short 429.
	readAttempts = 3
)

// Options says how to reach the API.
type Options struct {
	URL string
	// At most one of Token and TokenFile. With neither, the token comes from the environment.
	Token, TokenFile string
	// TokenAdvice, if set, says what to do about a refused token, in place of where to put a new one.
	TokenAdvice string
	Transport   http.RoundTripper
	// Observe, if set, is told of every request sent.
	Observe func(Request)
}

// Request is a finished request. Route has no ids in it, and Status is 0 without a response.
type Request struct {
	Method, Route string
	Status        int
	Duration      time.Duration
}

// Client calls the API. It is safe for concurrent use.
type Client struct {
	godo        *godo.Client
	base        http.RoundTripper
	tokens      *tokenSource
	tokenAdvice string
	rateLimit   rateLimitTracker
	observe     func(Request)
}

// New checks the options and the token, without using the network.
func New(o Options) (*Client, error) {
	base, err := ParseURL(o.URL)
	if err != nil {
		return nil, err
	}
	tokens, err := newTokenSource(o.Token, o.TokenFile)
	if err != nil {
		return nil, err
	}
	c := &Client{base: orDefault(o.Transport), tokens: tokens, tokenAdvice: o.TokenAdvice, observe: o.Observe}
	c.godo, err = godo.New(
		&http.Client{Transport: transport{c}, CheckRedirect: followOwnHost},
		godo.SetBaseURL(base.String()),
		godo.SetUserAgent("doks-autoscaler/"+version.String()),
	)
	return c, err
}

func orDefault(base http.RoundTripper) http.RoundTripper {
	if base != nil {
		return base
	}
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: 8,
		IdleConnTimeout:     time.Minute,
		// Without pings, every request would keep timing out on one dead connection.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: 5 * time.Second},
	}
}

// ParseURL checks an API address and cuts it down to scheme and host, as godo does for
// its Kubernetes routes. An empty address is DigitalOcean's.
func ParseURL(address string) (*url.URL, error) {
	u, err := url.Parse(cmp.Or(strings.TrimSpace(address), defaultURL))
	if err != nil || u.Hostname() == "" || (u.Scheme != "https" && u.Scheme != "http") {
		return nil, errors.New("url is not an HTTP address; write it like " + defaultURL + ", or leave it out")
	}
	if u.Scheme == "http" && !IsLoopback(u.Hostname()) {
		return nil, fmt.Errorf(
			"url would send the token to %s over plain HTTP; use https, or a loopback address",
			Redact(u.Hostname()),
		)
	}
	return &url.URL{Scheme: u.Scheme, Host: u.Host, Path: "/"}, nil
}

// IsLoopback reports whether a host name or IP address means this machine.
func IsLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// RateLimit returns the state of the request allowance.
func (c *Client) RateLimit() RateLimit { return c.rateLimit.get() }

// CloseIdleConnections releases the connections that no call is using.
func (c *Client) CloseIdleConnections() { (&http.Client{Transport: c.base}).CloseIdleConnections() }

// followOwnHost keeps the token at its host. A redirected write would turn into a GET
// and pass for a success, so only reads follow.
func followOwnHost(next *http.Request, via []*http.Request) error {
	first := via[0]
	if first.Method != http.MethodGet || len(via) > 3 || next.URL.Scheme != first.URL.Scheme ||
		next.URL.Host != first.URL.Host {
		return http.ErrUseLastResponse
	}
	return nil
}

// transport adds the token, reads the rate limit and bounds the reply.
type transport struct{ client *Client }

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+t.client.tokens.current())
	response, err := t.client.base.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	t.client.rateLimit.record(response)
	response.Body = &boundedBody{ReadCloser: response.Body, left: maxResponse, values: maxValues}
	return response, nil
}

type boundedBody struct {
	io.ReadCloser
	left, values int
}

func (b *boundedBody) Read(p []byte) (int, error) {
	if b.left < 0 {
		return 0, errorf(
			Malformed,
			"the API's reply is larger than the limit of %d MiB; check that url or --api-url is DigitalOcean's API",
			maxResponse>>20,
		)
	}
	n, err := b.ReadCloser.Read(p)
	b.left -= n
	b.values -= bytes.Count(p[:n], []byte(","))
	if b.values < 0 {
		return 0, errorf(
			Malformed,
			"the API's reply is past the limit of %d values; check that url or --api-url is DigitalOcean's API",
			maxValues,
		)
	}
	return n, err
}

// route is one API call. Each {} in its pattern takes an id.
type route struct {
	method, pattern, scope string
	ids                    []string
	query                  url.Values
}

func (r route) String() string { return r.method + " " + Redact(r.path()) }

func (r route) path() string {
	path := r.pattern
	for _, id := range r.ids {
		path = strings.Replace(path, "{}", url.PathEscape(id), 1)
	}
	return path
}

// call sends a request, and decodes the reply into out unless that is nil.
func (c *Client) call(ctx context.Context, r route, body, out any) error {
	for _, id := range r.ids {
		// Without its last id, a DELETE of a node would address something larger.
		if strings.Trim(id, ".") == "" {
			return errorf(Refused, "%s was not sent, as an id is missing", r)
		}
	}
	read := r.method == http.MethodGet
	for attempt := 1; ; attempt++ {
		if err := c.rateLimit.admit(ctx, read); err != nil {
			return err
		}
		err := c.send(ctx, r, body, out)
		if KindOf(err) != RateLimited || !read || attempt == readAttempts {
			return err
		}
	}
}

func (c *Client) send(ctx context.Context, r route, body, out any) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	target := r.path()
	if len(r.query) > 0 {
		target += "?" + r.query.Encode()
	}
	request, err := c.godo.NewRequest(ctx, r.method, target, body)
	if err != nil {
		return errorf(Refused, "%s was not sent: %v", r, err)
	}
	start := time.Now()
	response, err := c.godo.Do(ctx, request, out)
	if c.observe != nil {
		done := Request{Method: r.method, Route: r.pattern, Duration: time.Since(start)}
		if response != nil {
			done.Status = response.StatusCode
		}
		c.observe(done)
	}
	if err != nil {
		return c.classify(r, err)
	}
	return nil
}
