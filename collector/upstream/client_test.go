package upstream

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	fake "servescope/collector/cacheroute/cacheroutetest"
)

func get(t *testing.T, hostPort string, timeout time.Duration) (string, error) {
	t.Helper()
	address, err := ParseAddress("ops:secret@" + hostPort + "/base/?key=secret")
	if err != nil {
		t.Fatal(err)
	}
	client := NewClient()
	defer client.Close()
	var body bytes.Buffer
	_, err = client.Get(t.Context(), Request{Address: address.Join("/route?all=true"), Timeout: timeout, LimitMiB: 1}, &body)
	return body.String(), err
}

func serving(t *testing.T, handler http.HandlerFunc) string {
	server := fake.NewServer(t)
	server.Break(handler)
	return server.Address
}

func TestCredentialsAndQueryGoOnTheWire(t *testing.T) {
	got, err := get(t, serving(t, func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		fmt.Fprintln(w, user, password, r.URL)
	}), time.Minute)
	if want := "ops secret /base/route?key=secret&all=true\n"; got != want || err != nil {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
}

func TestAReplyAtTheLimitIsRead(t *testing.T) {
	got, err := get(t, serving(t, fake.Text(strings.Repeat("x", 1<<20)).ServeHTTP), time.Minute)
	if len(got) != 1<<20 || err != nil {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestErrorsNameAddressAndCauseButNoCredentials(t *testing.T) {
	elsewhere := fake.NewServer(t)
	for _, test := range []struct {
		address, want string
		timeout       time.Duration
	}{
		{fake.RefusedAddress(t), "connection refused", time.Minute},
		{serving(t, fake.Hang().ServeHTTP), "timed out after 100ms", 100 * time.Millisecond},
		{serving(t, func(w http.ResponseWriter, r *http.Request) {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}), "timed out after 200ms", 200 * time.Millisecond},
		{serving(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }), "closed without an answer", time.Minute},
		{serving(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "9") }), "cut off", time.Minute},
		{serving(t, http.RedirectHandler("http://"+elsewhere.Address, http.StatusFound).ServeHTTP), "redirects are not followed", time.Minute},
		{serving(t, fake.Text(strings.Repeat("x", 1<<20+1)).ServeHTTP), "limit of 1 MiB", time.Minute},
		{serving(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			packed := gzip.NewWriter(w)
			defer packed.Close()
			_, _ = packed.Write(make([]byte, 2<<20))
		}), "over the limit", time.Minute},
	} {
		_, err := get(t, test.address, test.timeout)
		if text := fmt.Sprint(err); !strings.Contains(text, test.address) || !strings.Contains(text, test.want) || strings.Contains(text, "secret") {
			t.Errorf("got %q, want %s and %q", text, test.address, test.want)
		}
	}
	if asked := elsewhere.Requests(); len(asked) > 0 {
		t.Errorf("a redirect was followed: %q", asked)
	}
}
