package dokstest

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"syscall"
	"time"
)

// URL is a base URL for use with [Simulator.Transport]. It names no real host.
const URL = "https://api.dokstest.invalid/"

const maxBodyBytes = 1 << 20

// ServeHTTP answers an API request.
func (s *Simulator) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// Transport returns a round tripper that hands every request to the simulator, whatever its host, on the
// caller's goroutine. Latency and hangs end when the request's context does.
func (s *Simulator) Transport() http.RoundTripper { return transport{s} }

type transport struct{ sim *Simulator }

// memoryConn takes the place of a connection.
type memoryConn struct {
	*httptest.ResponseRecorder
	reset bool
}

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	in := r.WithContext(r.Context()) // the mux writes to the request
	if in.Body == nil {
		in.Body = http.NoBody
	}
	defer func() { _ = in.Body.Close() }()
	conn := &memoryConn{ResponseRecorder: httptest.NewRecorder()}
	t.sim.ServeHTTP(conn, in)
	if conn.reset {
		return nil, cmp.Or[error](r.Context().Err(), &net.OpError{Op: "read", Net: "tcp", Err: syscall.ECONNRESET})
	}
	response := conn.Result()
	response.Request = r
	return response, nil
}

// call is a request on its way through the simulator.
type call struct {
	Request
	endpoint            endpoint
	url                 url.URL
	token               string
	clusterID, poolName string
	input               poolInput
	inputErr            error
	cluster             *cluster
	pool                *Pool
}

// reply is an answer, or with status zero the lack of one.
type reply struct {
	status     int
	doc        *document
	raw        string
	retryAfter time.Duration
	hang       <-chan struct{}
}

func (s *Simulator) serve(w http.ResponseWriter, r *http.Request, e endpoint) {
	if answer := s.exchange(r, e, w.Header()); answer != nil && answer.status != 0 {
		answer.write(w)
		return
	}
	conn, inMemory := w.(*memoryConn)
	if !inMemory {
		panic(http.ErrAbortHandler) // how net/http is told to drop the connection
	}
	conn.reset = true
}

// exchange takes a request there and back. It returns nil if the client left on the way.
func (s *Simulator) exchange(r *http.Request, e endpoint, header http.Header) *reply {
	ctx := r.Context()
	c, err := newCall(r, e)
	s.mu.Lock()
	latency := s.latency
	hooks := s.hooks
	s.mu.Unlock()
	if err != nil || !sleep(ctx, latency/2) {
		return nil
	}
	if hooks.Before != nil {
		hooks.Before(c.Request)
	}
	answer := s.handle(c, header)
	if hooks.After != nil {
		hooks.After(c.Request)
	}
	if answer.hang != nil {
		select {
		case <-answer.hang:
		case <-ctx.Done():
		}
	}
	if !sleep(ctx, latency-latency/2) {
		return nil
	}
	return answer
}

func newCall(r *http.Request, e endpoint) (*call, error) {
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBodyBytes))
	if err != nil {
		return nil, err
	}
	c := &call{
		Request: Request{
			Time: time.Now(), Method: r.Method, Route: e.route, Path: r.URL.Path, Query: r.URL.Query(),
			PoolID: r.PathValue("pool"), NodeID: r.PathValue("node"), Body: string(body),
		},
		endpoint: e, url: *r.URL, token: r.Header.Get("Authorization"),
		clusterID: r.PathValue("cluster"), poolName: r.PathValue("name"),
	}
	if c.url.Host == "" {
		c.url.Scheme = "http"
		c.url.Host = r.Host
		if r.TLS != nil {
			c.url.Scheme = "https"
		}
	}
	if r.Method == http.MethodPost || r.Method == http.MethodPut {
		c.inputErr = json.Unmarshal(body, &c.input)
		c.Count = c.input.Count
	}
	return c, nil
}

func (s *Simulator) handle(c *call, header http.Header) *reply {
	defer s.lock()()
	c.Time = s.now
	s.resolve(c)
	answer := s.answer(c, header)
	c.Status = answer.status
	s.log.add(c.Request)
	id := "request-" + strconv.Itoa(s.log.total)
	header.Set("X-Request-Id", id)
	if answer.doc != nil && answer.doc.Error != "" {
		answer.doc.RequestID = id
	}
	return answer
}

func (s *Simulator) answer(c *call, header http.Header) *reply {
	if c.token != "Bearer "+s.token {
		return fail(http.StatusUnauthorized, "")
	}
	if refusal := s.limiter.admit(s.now, header); refusal != nil {
		return refusal
	}
	if f := s.takeFault(&c.Request); f != nil {
		return s.spoil(c, f)
	}
	return s.apply(c)
}

func (r *reply) write(w http.ResponseWriter) {
	if r.status == http.StatusTooManyRequests {
		w.Header().Set("Ratelimit-Remaining", "0")
	}
	if r.retryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int((r.retryAfter+time.Second-1)/time.Second)))
	}
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(r.status)
	// A failed write means that the client has left.
	if r.doc != nil {
		_ = json.NewEncoder(w).Encode(r.doc)
	} else if r.raw != "" {
		_, _ = io.WriteString(w, r.raw)
	}
}

// sleep reports whether d passed with ctx still alive.
func sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

func respond(status int, doc document) *reply { return &reply{status: status, doc: &doc} }

func refuse(message string) *reply { return fail(http.StatusUnprocessableEntity, message) }

// fail builds an error reply. An empty message stands for the usual one.
func fail(status int, message string) *reply {
	id := "server_error"
	usual := "Server Error"
	switch status {
	case http.StatusBadRequest:
		id = "bad_request"
		usual = "The request could not be read."
	case http.StatusUnauthorized:
		id = "unauthorized"
		usual = "Unable to authenticate you."
	case http.StatusForbidden:
		id = "forbidden"
		usual = "You are not authorized to perform this operation."
	case http.StatusNotFound:
		id = "not_found"
		usual = "The resource you requested could not be found."
	case http.StatusUnprocessableEntity:
		id = "unprocessable_entity"
		usual = "The request was refused."
	case http.StatusTooManyRequests:
		id = "too_many_requests"
		usual = "API rate limit exceeded."
	}
	return respond(status, document{Error: id, Message: cmp.Or(message, usual)})
}
