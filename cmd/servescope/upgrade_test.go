package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/collector/fleet"
	"servescope/collector/history"
	"servescope/collector/trace/slime/slimetest"
)

var newFixture = flag.String("new-fixture", "", "write a data folder of this version to testdata/folders/`name`")

// contents says where to find what fillFolder stored. It lies in the folder, as contentsFile.
type contents struct {
	// At is a Unix time at which all of it was there.
	At         float64
	Trace, Run string
	// Saved is a run of live history, which no release can rebuild from files.
	Saved string
}

const (
	contentsFile = "contents.json"
	// forever keeps a fixture within retention.
	forever = "--retention=100y"
)

// postRequest sends one live request of an Instance over OTLP.
func (c *console) postRequest(number int, instance string) (response, error) {
	end := time.Now()
	return c.try(http.MethodPost, "/v1/traces", strings.NewReader(fmt.Sprintf(`{"resourceSpans":[{
		"resource":{"attributes":[{"key":"service.instance.id","value":{"stringValue":%q}}]},
		"scopeSpans":[{"spans":[{"traceId":"%032x","spanId":"%016[2]x","name":"llm_request","startTimeUnixNano":"%d","endTimeUnixNano":"%d","attributes":[
			{"key":"gen_ai.request.id","value":{"stringValue":"request-%[2]d."}},
			{"key":"gen_ai.latency.time_to_first_token","value":{"doubleValue":0.25}}]}]}]}]}`,
		instance, number, end.Add(-time.Second).UnixNano(), end.UnixNano())), "Content-Type", "application/json")
}

// fillFolder returns a data folder with something in every store.
func fillFolder(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	writeOldHistory(t, filepath.Join(dir, "history"))
	proxy := fake.NewProxy(t, atCPU("stays", 11), atCPU("leaves", 11))
	engine := httptest.NewServer(fake.Text("vllm:kv_cache_usage_perc 0.6\nvllm:num_requests_running 5\n"))
	defer engine.Close()
	c := start(t, "--data-dir", dir, "--proxy", proxy.Address, "--engine", engine.URL)
	c.waitForSamples("signal=cpu&instance=leaves", 2)
	silent := atCPU("stays", 11)
	silent.Silent = time.Minute
	proxy.Set(silent)
	c.waitForText("/findings", "stays", "leaves")
	if reply, err := c.postRequest(1, "stays"); err != nil || reply.status != http.StatusOK {
		t.Fatal(reply, err)
	}
	found := contents{
		Trace: strings.TrimPrefix(importTraces(t, "--server", c.url, writeDump(t, t.TempDir(), "rollout.pt", slimetest.Rollout(0, 4)))[0].URL, c.url),
		Run:   strings.TrimPrefix(importRuns(t, "--server", c.url, writeRun(t, filepath.Join(t.TempDir(), "benchmark"), 1))[0].URL, c.url),
	}
	eventually(t, func() string {
		var saved runReport
		reply := c.submit("/api/v1/runs", "name", "production")
		_ = json.Unmarshal([]byte(reply.body), &saved) // a refusal is the complaint
		found.Saved = "/runs/" + saved.id()
		return lacking(reply.body, `"saved_history":true`)
	})
	found.At = float64(time.Now().UnixMilli()) / 1000
	proxy.Set(atCPU("stays", 12))
	c.waitForCurve("signal=cpu&instance=stays", having("12"))
	c.stop()
	writeFile(t, filepath.Join(dir, contentsFile), string(must(json.Marshal(found))(t)))
	return dir
}

// writeOldHistory leaves the fleet's CPU at 33 % in a block, and at 44 % in the log.
func writeOldHistory(t *testing.T, dir string) {
	store := must(history.Open(dir, history.Limits{Retention: 24 * time.Hour}, slog.New(slog.DiscardHandler)))(t)
	defer store.Close()
	begin := time.Now().Add(-2 * time.Hour).Truncate(time.Hour)
	for minute := range 60 {
		sample := fleet.Sample{Metric: fleet.CPUPercent, Scope: fleet.WholeFleet, Value: float64(33 + 11*(minute/30))}
		if err := store.Append(t.Context(), begin.Add(time.Duration(minute)*time.Minute+time.Second), []fleet.Sample{sample}); err != nil {
			t.Fatal(err)
		}
	}
	eventually(t, func() string { return lacking(fmt.Sprint(filepath.Glob(dir+"/*[^p]/meta.json")), "meta.json") })
}

func copyFolder(t *testing.T, from string) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(from)); err != nil {
		t.Fatal(err)
	}
	return dir
}

// storeChecks returns, for each part of a filled folder, a check that a console has all of it.
func storeChecks(t *testing.T, dir string) map[string]func(*console) {
	var found contents
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join(dir, contentsFile)))(t), &found); err != nil {
		t.Fatal(err)
	}
	then := fmt.Sprintf("at=%.3f", found.At)
	curve := func(value string) func(*console) {
		query := "signal=cpu&range=4h"
		if time.Since(time.Unix(int64(found.At), 0)) > time.Hour {
			query += "&" + then
		}
		return func(c *console) { c.waitForCurve(query, having(value)) }
	}
	return map[string]func(*console){
		"block": curve("33"),
		"log":   curve("44"),
		"archive": func(c *console) {
			wantPhrases(c.t, c.page("/instances/leaves?"+then).text(), "Gone", "NVIDIA L40S", "Joined", "Vanished")
			wantPhrases(c.t, c.body("/api/v1/findings?"+then), "instance_stale", "stays")
			wantPhrases(c.t, c.body("/api/v1/engines?"+then), `"kv_usage":0.6`)
		},
		"traces": func(c *console) {
			wantPhrases(c.t, c.page(found.Trace).text(), "rollout.pt", "decode forward")
			wantPhrases(c.t, c.page("/traces/live").text(), "request-1.")
		},
		"runs": func(c *console) {
			wantPhrases(c.t, c.page(found.Run).text(), "benchmark", "100 ms")
			wantPhrases(c.t, c.page(found.Saved).text(), "production", "60.0 %")
		},
	}
}

func TestTheDataOfEveryVersionOpensWhole(t *testing.T) {
	t.Parallel()
	current := fillFolder(t)
	if *newFixture != "" {
		if err := os.CopyFS(filepath.Join("testdata/folders", *newFixture), os.DirFS(current)); err != nil {
			t.Fatal(err)
		}
	}
	for _, folder := range append(must(filepath.Glob("testdata/folders/*"))(t), current) {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			dir := copyFolder(t, folder)
			printed, err := runCommand(t, "recompute", "--data-dir", copyFolder(t, folder))
			wantPhrases(t, fmt.Sprint(printed, err), "Rebuilt benchmark", "Rebuilt production")
			c := start(t, "--data-dir", dir, forever)
			for _, check := range storeChecks(t, dir) {
				check(c)
			}
			wantNoPhrases(t, c.page("/").text()+c.log.String(), "set aside", "could not")
		})
	}
}
