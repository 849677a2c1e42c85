package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/google/go-cmp/cmp"

	"servescope/collector/cacheroute/cacheroutetest"
	"servescope/views/browsertest"
)

// differsFrom compares a route's JSON with the wanted JSON.
func (c *console) differsFrom(path string, want []byte) string {
	c.t.Helper()
	var gotValue, wantValue any
	if err := json.Unmarshal(want, &wantValue); err != nil {
		c.t.Fatal(err)
	}
	if err := json.Unmarshal([]byte(c.get(path).body), &gotValue); err != nil {
		return err.Error()
	}
	return cmp.Diff(wantValue, gotValue)
}

func TestProxyUIRoutesMatchTheSamples(t *testing.T) {
	const recordedAt = "Fri, 25 Dec 2026 16:23:49 GMT"
	proxy, scheduler := cacheroutetest.Replay(t, "proxy", recordedAt), cacheroutetest.Replay(t, "scheduler", recordedAt)
	t.Setenv("PROXY_UI_PROXY_CP_URL", "http://"+proxy.Address+"/")
	t.Setenv("PROXY_UI_SCHEDULER_CP_URL", "http://"+scheduler.Address)
	t.Setenv("PROXY_UI_PROXY_ID", "hp_127.0.0.1:18001")
	t.Setenv("PROXY_UI_POLL_INTERVAL_MS", "3000")
	c := start(t)

	var proxies []json.RawMessage
	if err := json.Unmarshal(cacheroutetest.Sample(t, "scheduler/v1_proxy_list.include_dead.json"), &proxies); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string][]byte{
		"/api/proxy/healthz":                      cacheroutetest.Sample(t, "proxy/healthz.json"),
		"/api/proxy/status":                       cacheroutetest.Sample(t, "proxy/debug_status.json"),
		"/api/proxy/instances":                    cacheroutetest.Sample(t, "proxy/v1_instance_list.include_dead.json"),
		"/api/proxy/instances?include_dead=False": cacheroutetest.Sample(t, "proxy/v1_instance_list.json"),
		"/api/proxy/resources":                    cacheroutetest.Sample(t, "proxy/debug_instance_resources.json"),
		"/api/proxy/loads":                        cacheroutetest.Sample(t, "proxy/debug_instance_loads.json"),
		"/api/proxy/topology":                     cacheroutetest.Sample(t, "proxy/v1_topology_kdn_links.json"),
		"/api/scheduler/proxy":                    fmt.Appendf(nil, `{"ok":true,"proxy":%s}`, proxies[0]),
		"/api/config": fmt.Appendf(nil, `{"proxy_cp_url":"http://%s","scheduler_cp_url":"http://%s","proxy_id":"hp_127.0.0.1:18001",
			"scheduler_proxy_list_path":"/v1/proxy/list","poll_interval_ms":3000}`, proxy.Address, scheduler.Address),
	} {
		eventually(t, func() string { return c.differsFrom(path, want) })
	}
}

func TestProxyUIErrorsKeepTheirShape(t *testing.T) {
	proxy := cacheroutetest.NewProxy(t, append(cacheroutetest.Fleet(1), cacheroutetest.Instance{ID: "silent", Silent: patience})...)
	scheduler := cacheroutetest.NewScheduler(t)
	scheduler.Handle("/custom/list", cacheroutetest.Text(`[]`))
	t.Setenv("PROXY_UI_PROXY_CP_URL", cacheroutetest.RefusedAddress(t))
	t.Setenv("PROXY_UI_SCHEDULER_PROXY_LIST_PATH", "custom/list")
	t.Setenv("PROXY_ID", "given")
	c := start(t, "--proxy", proxy.Address, "--scheduler", scheduler.Address)
	waitFor := func(path string, status int, phrases ...string) {
		t.Helper()
		eventually(t, func() string {
			got := c.get(path)
			return lacking(fmt.Sprint("status ", got.status, got.body), append(phrases, fmt.Sprint("status ", status))...)
		})
	}

	waitFor("/api/proxy/resources", 200, "node-000", "silent")
	wantNoPhrases(t, c.body("/api/proxy/resources?include_dead=0"), "silent", "raw_resource")
	waitFor("/api/proxy/resources?include_dead=maybe", 422)
	waitFor("/api/scheduler/proxy", 200, `"ok":false`, `"error":"proxy_not_found"`, `"proxy_id":"given"`)
	scheduler.Handle("/custom/list", cacheroutetest.Text(`{}`))
	waitFor("/api/scheduler/proxy", 200, `"error":"unexpected_scheduler_payload"`)
	scheduler.Break(cacheroutetest.Text("<html>"))
	waitFor("/api/scheduler/proxy", 502, `{"detail":{"url":"http://`+scheduler.Address+`/custom/list","error":"`)

	proxy.Handle(cacheroutetest.LoadsPath, nil)
	waitFor("/api/proxy/loads", 404, `"detail"`)
	proxy.Break(cacheroutetest.Status(http.StatusServiceUnavailable))
	waitFor("/api/proxy/instances", 503, `{"detail":{"url":"http://`+proxy.Address+`/v1/instance/list"`)
	waitFor("/api/config", 200, proxy.Address)
}

func TestProxyUIWithoutAProxyID(t *testing.T) {
	c := start(t, "--proxy", cacheroutetest.RefusedAddress(t))
	if diff := c.differsFrom("/api/scheduler/proxy", []byte(`{"ok":false,"error":"proxy_id_not_configured"}`)); diff != "" {
		t.Error(diff)
	}
}

func TestProxyUIBookmarksLeadToTheInstance(t *testing.T) {
	b := browsertest.New(t)
	bookmarks := map[string]string{"上海/a800 03": "%E4%B8%8A%E6%B5%B7%2Fa800%2003", "hp_10.0.0.1:9001": "hp_10.0.0.1%3A9001", "a+b&c": "a+b&c", "..": ".."}
	var instances []cacheroutetest.Instance
	for id := range bookmarks {
		instances = append(instances, cacheroutetest.Instance{ID: id})
	}
	c := start(t, "--proxy", cacheroutetest.NewProxy(t, instances...).Address)
	c.waitForInstances("", len(bookmarks))
	for id, encoded := range bookmarks {
		b.Eval(fmt.Sprintf(`void (location.href = %q)`, c.url+"/#/instances/"+encoded), nil)
		b.WaitFor(fmt.Sprintf(`document.querySelector("h1").textContent === %q`, id))
	}
}
