package doks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"

	"github.com/digitalocean/godo"
)

// Kind sorts errors by what a caller can do about them.
type Kind int

// The kinds. After a write, those from Unavailable on leave its outcome unknown.
const (
	Unauthorized Kind = iota + 1
	Forbidden
	NotFound
	RateLimited
	SoldOut
	DropletLimit
	// SizeRefused means that the account may not have the size, or that DOKS does not take it.
	SizeRefused
	// Refused is any other request that was turned down, or never sent.
	Refused
	// Unavailable is a 5xx or a broken connection.
	Unavailable
	// Timeout means no answer in time: the request may still be on its way.
	Timeout
	// Malformed is a success whose body cannot be trusted.
	Malformed
)

// Unknown reports whether a write that failed this way may have been applied all the same.
func (k Kind) Unknown() bool { return k >= Unavailable }

// Denied reports whether the token is at fault: it is not valid, or lacks a scope.
func (k Kind) Denied() bool { return k == Unauthorized || k == Forbidden }

// Error is a failed API call. Its text never holds the token.
type Error struct {
	Kind Kind
	// Status is the HTTP status, or 0 if there was no response.
	Status int
	text   string
}

func (e *Error) Error() string { return e.text }

// KindOf returns the kind of an API error, and 0 for nil and for any other error.
func KindOf(err error) Kind {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Kind
	}
	return 0
}

func errorf(kind Kind, format string, args ...any) *Error {
	return &Error{Kind: kind, text: fmt.Sprintf(format, args...)}
}

// maxMessage keeps a proxy's error page out of the logs.
const maxMessage = 300

// classify turns whatever godo returned for a call into an Error.
func (c *Client) classify(r route, err error) *Error {
	if own, ok := errors.AsType[*Error](err); ok {
		return own
	}
	if response, ok := errors.AsType[*godo.ErrorResponse](err); ok {
		return c.classifyResponse(r, response)
	}
	text := c.tokens.redact(err.Error())
	netErr, isNet := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled), isNet && netErr.Timeout():
		return errorf(Timeout, "DigitalOcean's API did not answer in time: %s", text)
	case isNet:
		return errorf(Unavailable, "DigitalOcean's API cannot be reached: %s", text)
	default:
		return errorf(Malformed, "DigitalOcean's API sent an unreadable reply to %s: %s", r, text)
	}
}

func (c *Client) classifyResponse(r route, response *godo.ErrorResponse) *Error {
	status := response.Response.StatusCode
	message := c.tokens.redact(response.Message)
	kind, advice := explain(status, strings.ToLower(message), r)
	if kind == Unauthorized {
		advice += cmp.Or(c.tokenAdvice, "create a new one and put it in "+c.tokens.describe())
	}
	e := errorf(kind, "%s answered %d %.*q", r, status, maxMessage, message)
	e.Status = status
	if response.RequestID != "" {
		e.text += fmt.Sprintf(" (request %.64q)", c.tokens.redact(response.RequestID))
	}
	if advice != "" {
		e.text = advice + ": " + e.text
	}
	return e
}

// namedScope finds the scope that a refusal names, which need not be the route's own.
var namedScope = regexp.MustCompile(`\b[a-z_]+:(read|create|update|delete)\b`)

var aboutSize = regexp.MustCompile(
	`invalid (droplet )?size|size is (currently )?(restricted|not available|unavailable)`,
)

// explain goes by status and wording, as the ids in 422 bodies are not documented.
func explain(status int, message string, r route) (Kind, string) {
	switch {
	case status == http.StatusUnauthorized:
		return Unauthorized, "the API token is wrong, expired or revoked; "
	case (status == http.StatusForbidden || status == http.StatusUnprocessableEntity) && aboutSize.MatchString(message):
		return SizeRefused, ""
	case status == http.StatusForbidden:
		return Forbidden, "the API token lacks a permission; create one that also has the scope " + cmp.Or(
			namedScope.FindString(message),
			r.scope,
		)
	case status == http.StatusNotFound:
		return NotFound, ""
	case status == http.StatusTooManyRequests:
		return RateLimited, "the token's rate limit is used up; give the autoscaler a token of its own"
	case status == http.StatusRequestTimeout, status == http.StatusGatewayTimeout:
		return Timeout, ""
	case status >= http.StatusInternalServerError:
		return Unavailable, ""
	case status < http.StatusBadRequest:
		return Refused, "the API redirected the request, and redirects are not followed; set url to the final address"
	case strings.Contains(message, "droplet limit"):
		return DropletLimit, ""
	case strings.Contains(message, "capacity"):
		return SoldOut, ""
	default:
		return Refused, ""
	}
}
