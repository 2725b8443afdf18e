// Package prometheus reads what containers use from a Prometheus, or from anything that serves its query API.
package prometheus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
)

// TokenEnv names the variable that holds a bearer token for the Prometheus at a URL.
const TokenEnv = "PROMETHEUS_BEARER_TOKEN"

// Server is one Prometheus.
type Server struct {
	api  v1.API
	name string
	// ifRefused says what to do about a refusal, and secret is what no message may repeat.
	ifRefused, secret string
}

func (s *Server) String() string { return s.name }

// At returns the Prometheus at a URL, without using the network. The URL may have a user and a password.
func At(address string) (*Server, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("--prometheus: write a URL without a query, such as http://localhost:9090")
	}
	t := transport{next: api.DefaultRoundTripper, user: u.User, token: strings.TrimSpace(os.Getenv(TokenEnv))}
	u.User = nil
	s := newServer(u.String(), t, "Prometheus at "+u.String())
	s.ifRefused = "put a token in " + TokenEnv + ", or a user and a password in the URL"
	s.secret = t.token
	if t.user != nil {
		s.secret, _ = t.user.Password()
	}
	return s, nil
}

func newServer(address string, t transport, name string) *Server {
	client, _ := api.NewClient(api.Config{Address: address, RoundTripper: t}) // the address has been parsed before
	return &Server{api: v1.NewAPI(client), name: name}
}

// refusal is an answer that asks for credentials. A redirect is taken for that of a sign-in page.
type refusal int

func (r refusal) Error() string { return fmt.Sprintf("refuses the query with status %d", int(r)) }

// transport signs in, and follows no redirect. It sends each query as a GET, which takes the lesser right on a
// Service's proxy.
type transport struct {
	next  http.RoundTripper
	user  *url.Userinfo
	token string
}

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	target := *r.URL
	if r.Body != nil {
		defer r.Body.Close()
		form, err := io.ReadAll(r.Body)
		if err != nil {
			return nil, err
		}
		target.RawQuery = string(form)
	}
	get, err := http.NewRequestWithContext(r.Context(), http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	if t.user != nil {
		password, _ := t.user.Password()
		get.SetBasicAuth(t.user.Username(), password)
	} else if t.token != "" {
		get.Header.Set("Authorization", "Bearer "+t.token)
	}
	reply, err := t.next.RoundTrip(get)
	if err != nil {
		return nil, err
	}
	if code := reply.StatusCode; code == http.StatusUnauthorized || code == http.StatusForbidden || code/100 == 3 {
		_ = reply.Body.Close() // it has nothing that we show
		return nil, refusal(code)
	}
	return reply, nil
}

// partial is the warning that has come with an answer.
type partial string

func (p partial) Error() string { return "gives only a partial answer: " + string(p) }

// whole fails for an answer with a warning, by which Thanos and a remote read say that data is missing.
func whole(warnings v1.Warnings, err error) error {
	if err == nil && len(warnings) > 0 {
		return partial(warnings[0])
	}
	return err
}

// explain returns an error that reads on from the server's name, and ends with what to do.
func (s *Server) explain(err error) error {
	text := "cannot be queried: " + err.Error()
	fix := "check that it runs, and that the URL is its root"
	failure, failed := errors.AsType[*v1.Error](err)
	if refused, is := errors.AsType[refusal](err); is {
		text = refused.Error()
		fix = s.ifRefused
	} else if missing, is := errors.AsType[partial](err); is {
		text = missing.Error()
		fix = "try again once all of its stores answer"
	} else if errors.Is(err, context.DeadlineExceeded) || failed && failure.Type == v1.ErrTimeout {
		text = "has not answered in time"
		fix = "try again when it is less busy"
	} else if failed && failure.Type == v1.ErrExec {
		text = "cannot run the query: " + failure.Msg
		fix = "raise its limits for a query"
	} else if request, is := errors.AsType[*url.Error](err); is {
		text = "cannot be reached: " + request.Err.Error()
	}
	if s.secret != "" {
		text = strings.ReplaceAll(text, s.secret, "[redacted]")
	}
	return fmt.Errorf("%.300s; %s", text, fix)
}
