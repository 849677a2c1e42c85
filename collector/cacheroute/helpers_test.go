package cacheroute

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/collector/fleet"
	"servescope/collector/upstream"
)

// clock moves only when it is told to.
type clock struct{ elapsed atomic.Int64 }

func (c *clock) now() time.Time {
	return time.Unix(1_800_000_000, 0).Add(time.Duration(c.elapsed.Load()))
}

func (c *clock) advance(d time.Duration) { c.elapsed.Add(int64(d)) }

func configFor(t *testing.T, address string, c *clock) Config {
	t.Helper()
	parsed, err := upstream.ParseAddress(address)
	if err != nil {
		t.Fatal(err)
	}
	client := upstream.NewClient()
	t.Cleanup(client.Close)
	return Config{Address: parsed, Client: client, Now: c.now, Timeout: time.Minute}
}

// watch is a Proxy client and a fake Proxy on one clock.
type watch struct {
	*clock
	t      *testing.T
	server *fake.Proxy
	proxy  *Proxy
}

func newWatch(t *testing.T, instances ...fake.Instance) *watch {
	w := &watch{clock: &clock{}, t: t}
	w.server = fake.NewProxyOn(t, w.now, instances...)
	w.proxy = NewProxy(configFor(t, w.server.Address, w.clock))
	return w
}

// poll polls three seconds after the last thing that happened.
func (w *watch) poll() *Pool {
	w.advance(3 * time.Second)
	w.proxy.Poll(w.t.Context())
	return w.proxy.Latest()
}

// charge makes each request take time on the clock.
func (w *watch) charge(cost func(path string) time.Duration) {
	w.server.Wrap(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
			w.advance(cost(r.URL.Path))
			next.ServeHTTP(reply, r)
		})
	})
}

func readOnce(t *testing.T, address string) *Pool {
	t.Helper()
	proxy := NewProxy(configFor(t, address, &clock{}))
	proxy.Poll(t.Context())
	return proxy.Latest()
}

func readScheduler(t *testing.T, address string) fleet.Scheduler {
	t.Helper()
	scheduler := NewScheduler(configFor(t, address, &clock{}))
	scheduler.Poll(t.Context())
	return scheduler.Latest()
}

func wantPhrases(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("no %q in %q", phrase, text)
		}
	}
}
