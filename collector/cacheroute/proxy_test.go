package cacheroute

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/collector/fleet"
)

func TestAFailedReadNamesItsCauseAndKeepsTheData(t *testing.T) {
	for _, test := range []struct {
		name  string
		fault http.Handler
		want  string
	}{
		{"HTML", fake.Text("\n<!doctype html><form>"), "answered HTML"},
		{"cut off", fake.Text(`{"ttl_s": 30, "total_inst`), "cut off after 25 bytes"},
		{"empty body", fake.Text(""), "empty body"},
		{"plain text", fake.Text("pong"), "invalid JSON"},
		{"null", fake.Text("null"), "unexpected shape"},
		{"an array", fake.Text("[]"), "unexpected shape"},
		{"another service", fake.Text(`{"status": "ok"}`), "not a CacheRoute Proxy"},
		{"only the status is right", fake.Text(`{"ttl_s": 30}`), "unexpected shape"},
		{"server error", fake.Status(http.StatusBadGateway), "502 Bad Gateway"},
		{"Proxy's data plane", fake.Status(http.StatusNotFound), "Proxy's data-plane port"},
		{"Scheduler's data plane", fake.Text(`{"strategy": "round_robin"}`), "Scheduler's data-plane port"},
		{"over the limit", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "268435457")
		}), "limit of 256 MiB"},
	} {
		t.Run(test.name, func(t *testing.T) {
			w := newWatch(t, fake.Fleet(2)...)
			good := w.poll().Proxy.Health
			w.server.Break(test.fault)
			pool := w.poll()
			wantPhrases(t, pool.Proxy.Health.Error, w.server.Address, test.want)
			if len(pool.Instances) != 2 || !pool.Proxy.Health.ReadAt.Equal(good.ReadAt) {
				t.Errorf("%d Instances read at %s, want the 2 of %s", len(pool.Instances), pool.Proxy.Health.ReadAt, good.ReadAt)
			}
			w.server.Break(nil)
			if health := w.poll().Proxy.Health; !health.Up() {
				t.Errorf("no recovery: %s", health.Error)
			}
		})
	}
}

func TestASlowProxyTimesOut(t *testing.T) {
	server := fake.NewServer(t)
	server.Break(fake.Hang())
	config := configFor(t, server.Address, &clock{})
	config.Timeout = 100 * time.Millisecond
	proxy := NewProxy(config)
	proxy.Poll(t.Context())
	wantPhrases(t, proxy.Latest().Proxy.Health.Error, server.Address, "timed out after 100ms")
}

func TestOneBrokenRouteHidesNoInstance(t *testing.T) {
	tooDeepToParse := strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000)
	for _, path := range []string{fake.ListPath, fake.LoadsPath, fake.PoolPath, fake.LinksPath} {
		for _, fault := range []http.Handler{fake.Status(http.StatusInternalServerError), fake.Text(`[{"instance_id": "a`), fake.Text(tooDeepToParse)} {
			w := newWatch(t, fake.Fleet(2)...)
			w.server.Handle(path, fault)
			pool := w.poll()
			wantPhrases(t, strings.Join(pool.Proxy.Problems, "\n"), w.server.Address+path)
			if len(pool.Instances) != 2 || pool.Instances[1].State != fleet.Alive || pool.Instances[1].Machine.CPU.UsagePct != fleet.Known(40) {
				t.Errorf("with %s broken: %+v, want 2 alive with their readings", path, pool.Instances)
			}
		}
	}
}

func TestAMalformedFieldSpoilsOnlyItself(t *testing.T) {
	nested := func(levels int) json.RawMessage {
		return json.RawMessage(strings.Repeat(`{"a":`, levels) + "1" + strings.Repeat("}", levels))
	}
	for _, test := range []struct {
		path  string
		value any
		// want is part of the problem, or empty for a value that is fine.
		want string
	}{
		{"port", "9001", "port"},
		{"tags", "prod", "tags"},
		{"tags", []any{"prod", 7}, "tags"},
		{"weight", json.RawMessage("1e999"), "weight"},
		{"meta", []int{1}, "meta"},
		{"meta", nested(maxNesting - 1), ""},
		{"meta", nested(maxNesting), "limit of 200 levels"},
		{"last_seen_at", "yesterday", "last_seen_at"},
		{"resource.cpu_util", "n/a", "cpu_util"},
		{"resource.cpu_util", -1, "cpu_util"},
		{"resource.cpu_util", 250, "cpu_util"},
		{"resource.cpu_util", nil, ""},
		{"resource.network_rx_mbps", 1e308, "network_rx_mbps"},
		{"resource.raw_resource", "none", "raw_resource"},
		{"resource.raw_resource.devices.gpu", fake.Object{"count": 8}, "gpu"},
	} {
		instances := fake.Fleet(3)
		instances[1].Edit = func(row fake.Object) {
			names := strings.Split(test.path, ".")
			for _, name := range names[:len(names)-1] {
				row = row[name].(fake.Object)
			}
			row[names[len(names)-1]] = test.value
		}
		got := newWatch(t, instances...).poll().Instances
		if len(got) != 3 || len(got[0].Problems)+len(got[2].Problems) > 0 {
			t.Fatalf("%s = %.20v harmed the others: %+v", test.path, test.value, got)
		}
		in := got[1]
		if problems := strings.Join(in.Problems, "\n"); !strings.Contains(problems, test.want) || test.want == "" && problems != "" {
			t.Errorf("%s = %.20v: problems %q, want %q", test.path, test.value, problems, test.want)
		}
		if in.State != fleet.Alive || in.Machine.Memory.UsedPct() != fleet.Known(50) || in.Machine.CPU.UsagePct.IsKnown() == (test.path == "resource.cpu_util") {
			t.Errorf("%s = %.20v: %s with %+v and %+v", test.path, test.value, in.State, in.Machine.CPU, in.Machine.Memory)
		}
	}
}

func TestRowsWithoutAnIDOfTheirOwnAreNamedAndLeftOut(t *testing.T) {
	w := newWatch(t)
	w.server.Handle(fake.ListPath, fake.Text(`[null, 7, {"instance_id": "good"}, {"instance_id": 7}, {"instance_id": "good"}, {}, [], "x"]`))
	pool := w.poll()
	if len(pool.Instances) != 1 || pool.Instances[0].State != fleet.Unknown {
		t.Errorf("got %+v, want one Instance, of unknown state", pool.Instances)
	}
	wantPhrases(t, strings.Join(pool.Proxy.Problems, "\n"), "row 1 has no usable instance_id", `row 5 repeats the id "good"`, "and 2 more")
}

func TestWhyQueuesAreMissing(t *testing.T) {
	for want, loads := range map[fleet.Absence]http.Handler{
		fleet.NoTraffic:   fake.Text(`{"instances": [{"instance_id": "a", "pending_prefill_count": null}]}`),
		fleet.NotReported: fake.Text(`{"instances": []}`),
		fleet.Unsupported: nil,
		fleet.Failed:      fake.Status(http.StatusInternalServerError),
	} {
		w := newWatch(t, fake.Instance{ID: "a"})
		w.server.Handle(fake.LoadsPath, loads)
		if got := w.poll().Instances[0].Load.PendingPrefill; got != fleet.Missing(want) {
			t.Errorf("got %+v, want missing for reason %d", got, want)
		}
	}
}
