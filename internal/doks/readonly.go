package doks

import "net/http"

// ReadOnly returns a transport that refuses every write, whatever the token allows. A nil base stands for the default.
func ReadOnly(base http.RoundTripper) http.RoundTripper { return readOnly{orDefault(base)} }

type readOnly struct{ base http.RoundTripper }

func (t readOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		return t.base.RoundTrip(request)
	}
	if request.Body != nil {
		_ = request.Body.Close() // it was never read
	}
	return nil, errorf(Refused, "%s was not sent, as this is a dry run", request.Method)
}

func (t readOnly) CloseIdleConnections() { (&http.Client{Transport: t.base}).CloseIdleConnections() }
