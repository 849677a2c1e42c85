package cacheroute

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/collector/fleet"
)

// outline words a topology, one line for each Proxy and KDN.
func outline(scheduler fleet.Scheduler, observed ...fleet.Proxy) (lines []string) {
	proxies, kdns := Topology(observed, scheduler)
	for _, proxy := range proxies {
		state := fleet.State("unregistered")
		if proxy.Registration != nil {
			state = proxy.Registration.State
		}
		lines = append(lines, fmt.Sprintf("Proxy %s %s observed=%t", proxy.ID, state, proxy.Observed))
	}
	for _, kdn := range kdns {
		lines = append(lines, fmt.Sprintf("KDN %s %s links=%d", kdn.ID, kdn.State, len(kdn.Links)))
	}
	return lines
}

func TestTopology(t *testing.T) {
	proxy := newWatch(t).poll().Proxy
	older := proxy
	older.ID, older.Name = "", "192.0.2.8:8002"
	stranger := proxy
	stranger.ID, stranger.Name = "stranger", older.Name

	server := fake.NewScheduler(t)
	client := NewScheduler(configFor(t, server.Address, &clock{}))
	client.Poll(t.Context())
	up := client.Latest()
	server.Break(fake.Status(http.StatusNotFound))
	client.Poll(t.Context())
	down := client.Latest()
	wantPhrases(t, down.Health.Error, server.Address, "Scheduler's data-plane port")

	for name, test := range map[string]struct{ got, want []string }{
		"matched by id":   {outline(up, proxy), []string{"Proxy edge-proxy alive observed=true", "KDN library alive links=1"}},
		"older, by port":  {outline(up, older), []string{"Proxy edge-proxy alive observed=true", "KDN library alive links=1"}},
		"Scheduler alone": {outline(up), []string{"Proxy edge-proxy alive observed=false", "KDN library alive links=0"}},
		"no Scheduler":    {outline(fleet.Scheduler{}, proxy), []string{"Proxy edge-proxy unregistered observed=true", "KDN library unknown links=1"}},
		"Scheduler down":  {outline(down, proxy), []string{"Proxy edge-proxy unknown observed=true", "KDN library unknown links=1"}},
		"id beats port": {outline(up, stranger), []string{
			"Proxy stranger unregistered observed=true", "Proxy edge-proxy alive observed=false", "KDN library alive links=1",
		}},
	} {
		if diff := cmp.Diff(test.want, test.got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestRegistriesAreSortedAndSurviveBadRows(t *testing.T) {
	server := fake.NewScheduler(t)
	server.Handle(fake.ProxiesPath, fake.Text(`[{"proxy_id": "b", "is_alive": false}, 7, {"proxy_id": "a", "host": 1, "is_alive": true}]`))
	server.Handle(fake.KDNsPath, fake.Text(`[{"kdn_id": "deep", "meta": `+strings.Repeat("[", 300)+strings.Repeat("]", 300)+`}, {"kdn_id": "k"}]`))
	scheduler := readScheduler(t, server.Address)
	want := []string{"Proxy a alive observed=false", "Proxy b stale observed=false", "KDN k unknown links=0"}
	if diff := cmp.Diff(want, outline(scheduler)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	wantPhrases(t, strings.Join(scheduler.Problems, "\n"), "Proxy row 2 has no usable id", "host holds an unexpected number", "KDN row 1 nests past the limit")
}
