package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/collector/fleet"
	"servescope/collector/history"
	"servescope/collector/trace/slime/slimetest"
	"servescope/handlers/consoletest"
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

// filledOnce is the one folder that fillFolder gives copies of.
var filledOnce struct {
	sync.Mutex
	files fstest.MapFS
}

// fillFolder returns a data folder with something in every store.
func fillFolder(t *testing.T) string {
	t.Helper()
	filledOnce.Lock()
	defer filledOnce.Unlock()
	if filledOnce.files == nil {
		files, written := fstest.MapFS{}, os.DirFS(writeFolder(t))
		consoletest.Check(t, fs.WalkDir(written, ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				files[name] = &fstest.MapFile{Data: must(fs.ReadFile(written, name))(t)}
			}
			return err
		}))
		filledOnce.files = files
	}
	dir := t.TempDir()
	consoletest.Check(t, os.CopyFS(dir, filledOnce.files))
	return dir
}

func writeFolder(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	writeOldHistory(t, filepath.Join(dir, "history"))
	proxy := fake.NewProxy(t, atCPU("stays", 11), atCPU("leaves", 11))
	engine := httptest.NewServer(fake.Text("vllm:kv_cache_usage_perc 0.6\nvllm:num_requests_running 5\n"))
	defer engine.Close()
	// With this retention no blocks are merged. Otherwise that would depend on the time of day.
	c := start(t, "--data-dir", dir, "--retention=6h", "--proxy", proxy.Address, "--engine", engine.URL, "--webhook", anyWebhook(t))
	c.waitForSamples("signal=cpu&instance=leaves", 2)
	stale := atCPU("stays", 11)
	stale.Silent = time.Minute
	proxy.Set(stale)
	c.waitForText("/findings", "stays", "leaves")
	if reply, err := c.PostRequest(1, "stays", time.Now()); err != nil || reply.Status != http.StatusOK {
		t.Fatal(reply, err)
	}
	found := contents{
		Trace: strings.TrimPrefix(importTraces(t, "--server", c.URL, writeDump(t, t.TempDir(), "rollout.pt", slimetest.Rollout(0, 4)))[0].URL, c.URL),
		Run:   strings.TrimPrefix(importRuns(t, "--server", c.URL, writeRun(t, filepath.Join(t.TempDir(), "benchmark"), 1))[0].URL, c.URL),
	}
	eventually(t, func() string {
		var saved consoletest.Run
		reply := c.Submit("/api/v1/runs", "name", "production")
		_ = json.Unmarshal([]byte(reply.Body), &saved) // a refusal is the complaint
		found.Saved = "/runs/" + saved.ID()
		return lacking(reply.Body, `"saved_history":true`)
	})
	found.At = float64(time.Now().UnixMilli()) / 1000
	proxy.Set(atCPU("stays", 12))
	c.waitForCurve("signal=cpu&instance=stays", having("12"))
	c.stop()
	writeFile(t, filepath.Join(dir, contentsFile), string(must(json.Marshal(found))(t)))
	return dir
}

// anyWebhook takes every message. Naming one makes the console open its store of alerts.
func anyWebhook(t *testing.T) string {
	receiver := httptest.NewServer(fake.Text("ok"))
	t.Cleanup(receiver.Close)
	return receiver.URL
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
			wantPhrases(c.T, c.Page("/instances/leaves?"+then).Text(), "Gone", "NVIDIA L40S", "Joined", "Vanished")
			wantPhrases(c.T, c.Body("/api/v1/findings?"+then), "instance_stale", "stays")
			wantPhrases(c.T, c.Body("/api/v1/engines?"+then), `"kv_usage":0.6`)
		},
		"traces": func(c *console) {
			wantPhrases(c.T, c.Page(found.Trace).Text(), "rollout.pt", "decode forward")
			wantPhrases(c.T, c.Page("/traces/live").Text(), "request-1.")
		},
		"runs": func(c *console) {
			wantPhrases(c.T, c.Page(found.Run).Text(), "benchmark", "100 ms")
			wantPhrases(c.T, c.Page(found.Saved).Text(), "production", "60.0 %")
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
			c := start(t, "--data-dir", dir, forever, "--webhook", anyWebhook(t))
			for _, check := range storeChecks(t, dir) {
				check(c)
			}
			wantNoPhrases(t, c.Page("/").Text()+c.log.String(), "set aside", "could not")
		})
	}
}
