package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"syscall"
	"time"
)

// Client reads bounded replies. It follows no redirect and ignores HTTP_PROXY, since either would
// take it to an address that the operator did not give.
type Client struct {
	http   http.Client
	advise Adviser
}

// An Adviser says what to do about a failed request, or returns "".
type Adviser func(to *url.URL, failure error) string

// NewClient returns a Client that keeps connections open between polls.
func NewClient() *Client {
	return NewClientWith(NewTransport(), func(*url.URL, error) string { return "" })
}

// NewClientWith returns a Client whose transport may add credentials.
func NewClientWith(transport http.RoundTripper, advise Adviser) *Client {
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{http.Client{Transport: transport, CheckRedirect: stay}, advise}
}

// NewTransport returns the transport of NewClient.
func NewTransport() *http.Transport {
	// Uvicorn closes idle connections after 5 s; Go retries a GET that meets a closed one.
	return &http.Transport{IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: 8, ExpectContinueTimeout: time.Second}
}

// Close drops the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Request describes one exchange.
type Request struct {
	Address Address
	Accept  string
	// Header adds to the usual headers, or replaces them.
	Header   http.Header
	Timeout  time.Duration
	LimitMiB int64
}

// StatusError is a reply other than 200 OK.
type StatusError struct{ Code int }

func (e StatusError) Error() string {
	text := fmt.Sprintf("answered HTTP %d %s", e.Code, http.StatusText(e.Code))
	if e.Code/100 == 3 {
		text += " (redirects are not followed; give the final address)"
	}
	return text
}

// IsNotFound reports whether err is a 404 reply.
func IsNotFound(err error) bool { return errors.Is(err, StatusError{http.StatusNotFound}) }

// Get appends the unpacked body of a 200 reply to body and returns its header.
func (c *Client) Get(ctx context.Context, req Request, body *bytes.Buffer) (http.Header, error) {
	return c.send(ctx, http.MethodGet, req, nil, body)
}

// Post sends a document, which is JSON unless the Header says otherwise. It takes any 2xx reply, and reads it as Get does.
// With a nil body the status is all that counts, so a document that was taken is never reported as failed.
func (c *Client) Post(ctx context.Context, req Request, document []byte, body *bytes.Buffer) (http.Header, error) {
	return c.send(ctx, http.MethodPost, req, document, body)
}

func (c *Client) send(ctx context.Context, method string, req Request, document []byte, body *bytes.Buffer) (http.Header, error) {
	ctx, cancel := context.WithTimeout(ctx, req.Timeout)
	defer cancel()
	header, err := c.exchange(ctx, method, req, document, body)
	if err == nil {
		return header, nil
	}
	err = fmt.Errorf("%s: %w", req.Address, explain(err, req.Timeout))
	if advice := c.advise(&req.Address.url, err); advice != "" {
		err = fmt.Errorf("%w (%s)", err, advice)
	}
	return nil, withoutSecretURL(req.Address, err)
}

func (c *Client) exchange(ctx context.Context, method string, req Request, document []byte, body *bytes.Buffer) (http.Header, error) {
	request, err := http.NewRequestWithContext(ctx, method, req.Address.url.String(), bytes.NewReader(document))
	if err != nil {
		return nil, err
	}
	if document != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	request.Header.Set("Accept", req.Accept)
	request.Header.Set("User-Agent", "servescope")
	maps.Copy(request.Header, req.Header)
	reply, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if accepted := method == http.MethodPost && reply.StatusCode/100 == 2; !accepted && reply.StatusCode != http.StatusOK {
		return nil, newRefusal(reply, secretsSent(req.Address, request.Header, reply.Request))
	}
	if body == nil {
		return reply.Header, nil
	}
	if err := readBody(reply, req.LimitMiB, body); err != nil {
		return nil, err
	}
	return reply.Header, nil
}

func readBody(reply *http.Response, limitMiB int64, body *bytes.Buffer) error {
	// A Buffer grows by doubling, and would take four times the limit to find that a reply is endless.
	const mostByDoubling = 4 << 20
	limit := limitMiB << 20
	rest := &io.LimitedReader{R: reply.Body, N: limit + 1}
	if reply.ContentLength <= limit {
		body.Grow(int(max(reply.ContentLength, 0)) + bytes.MinRead)
		if _, err := body.ReadFrom(io.LimitReader(rest, max(int64(body.Available()-bytes.MinRead), mostByDoubling))); err != nil {
			return err
		}
		if more, err := io.ReadAll(rest); err != nil {
			return err
		} else if rest.N > 0 {
			body.Write(more)
			return nil
		}
	}
	return overLimit(limitMiB)
}

// explain turns a transport error into a message for an operator, without the URL that net/http puts in it.
func explain(err error, timeout time.Duration) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	dns, isDNS := errors.AsType[*net.DNSError](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("timed out after %s", timeout.Round(100*time.Millisecond))
	case errors.Is(err, syscall.ECONNREFUSED):
		return syscall.ECONNREFUSED
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the reply was cut off")
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		return errors.New("the connection was closed without an answer")
	case isDNS:
		return fmt.Errorf("the host name does not resolve (%s)", dns.Err)
	}
	return err
}
