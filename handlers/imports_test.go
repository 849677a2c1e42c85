package handlers_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"servescope/collector/trace/slime/slimetest"
	"servescope/handlers/consoletest"
)

// postFiles uploads files in one request, under the names that name gives them.
func (c *console) postFiles(name func(path string) string, paths ...string) {
	c.T.Helper()
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for _, path := range paths {
		must(must(form.CreateFormFile("file", name(path)))(c.T).Write(must(os.ReadFile(path))(c.T)))(c.T)
	}
	consoletest.Check(c.T, form.Close())
	if reply := must(c.Try(http.MethodPost, "/api/v1/imports", &body, "Content-Type", form.FormDataContentType()))(c.T); reply.Status != http.StatusOK {
		c.T.Fatal(reply.Body)
	}
}

func TestUploadedDumpsOfTwoTrainingRunsStayApart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	dumps := func(folder string, steps ...int) (paths []string) {
		for _, step := range steps {
			paths = append(paths, writeDump(t, dir, fmt.Sprintf("%s/rollout_%d.pt", folder, step), slimetest.Rollout(step, 4)))
		}
		return paths
	}
	baseline, changed := dumps("baseline", 1, 2, 3, 4), dumps("new_lr", 10, 11, 12)
	inFolder := func(path string) string { return strings.TrimPrefix(path, dir+"/") }
	for name, send := range map[string]func(*console){
		"folders":                            func(c *console) { c.uploadTraces(filepath.Dir(baseline[0]), filepath.Dir(changed[0])) },
		"a file at a time, from the command": func(c *console) { c.uploadTraces(append(baseline, changed...)...) },
		"a folder that grows": func(c *console) {
			c.postFiles(inFolder, baseline[:2]...)
			c.postFiles(inFolder, append(baseline[2:], changed...)...)
		},
		"chosen files, and then more": func(c *console) {
			c.postFiles(filepath.Base, baseline[:2]...)
			c.postFiles(filepath.Base, changed...)
			c.postFiles(filepath.Base, baseline...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t)
			send(c)
			reports := c.uploadTraces(baseline[0], changed[0])
			wantPhrases(t, c.Page(strings.TrimPrefix(reports[0].URL, c.URL)).First("#training").Text(), "4 dumps")
			wantPhrases(t, c.Page(strings.TrimPrefix(reports[1].URL, c.URL)).First("#training").Text(), "3 dumps")
		})
	}
}

func TestUploadingAgainSaysSo(t *testing.T) {
	t.Parallel()
	c := start(t)
	page := c.uploadTraces(writeDump(t, t.TempDir(), "first.pt", slimetest.Rollout(0, 4)))[0].URL
	b := openTab(t, c.URL+"/traces")
	b.Run(chromedp.SetUploadFiles("input[multiple]", []string{writeDump(t, t.TempDir(), "copy.pt", slimetest.Rollout(0, 4))}))
	b.waitForText(".outcome", "Imported before, as first.pt")
	b.want(`document.querySelector(".outcome a").href`, page)
}

func TestAnUnknownFileIsToldWhatIsRead(t *testing.T) {
	t.Parallel()
	wantPhrases(t, start(t).PostFile("/api/v1/imports", "notes.json", []byte(`{"benchmarks": 1}`)).Body,
		"notes.json: it is in no format", "vllm bench serve", "sglang.bench_serving", "GuideLLM", "genai-perf", "AIPerf", "slime dump", "OTLP JSON")
}

// watchWorker watches an engine that takes 3,000 prompt tokens and gives 300 in every poll.
func (c *console) watchWorker(role, model string, running, waiting int) {
	server := httptest.NewServer(consoletest.Metrics(func(n float64) string {
		return strings.ReplaceAll(fmt.Sprintf("vllm:kv_cache_usage_perc{L} 0.3\nvllm:num_requests_running{L} %d\nvllm:num_requests_waiting{L} %d\n"+
			"vllm:prompt_tokens_total{L} %g\nvllm:generation_tokens_total{L} %g\nvllm:request_success_total{L} %g\n", running, waiting, 3000*n, 300*n, 3*n),
			"{L", fmt.Sprintf(`{engine="0",model_name=%q`, model))
	}))
	c.T.Cleanup(server.Close)
	c.watchEngine(role + "=" + server.URL)
}

func TestASavedRunKeepsPrefillAndDecodeApart(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		pairs, others int
		group         string
	}{
		"the fleet":             {1, 0, ""},
		"one model of two":      {1, 1, "model=m"},
		"a large fleet":         {9, 0, ""},
		"a large model, of two": {9, 1, "model=m"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newConsole(t)
			for range test.pairs {
				c.watchWorker("prefill", "m", 2, 40)
				c.watchWorker("decode", "m", 6, 0)
			}
			for range test.others {
				c.watchWorker("prefill", "other", 1, 0)
				c.watchWorker("decode", "other", 1, 0)
			}
			c.start().run(time.Minute)
			var saved consoletest.Run
			consoletest.Check(t, json.Unmarshal([]byte(c.Submit("/api/v1/runs", "group", test.group).Body), &saved))
			if got := c.verdictOf(saved); got.Bottleneck != "prefill" {
				t.Errorf("the verdict is %+v", got)
			}
			wantFigure(t, "engines", saved.Engines, float64(2*test.pairs))
			wantFigure(t, "prompt tokens", saved.PromptTokens, float64(test.pairs)*3000*time.Minute.Seconds()/poll.Seconds())
		})
	}
}

func TestABookmarkOutlivesHowItsRunWasUploaded(t *testing.T) {
	t.Parallel()
	dir := writeRun(t, t.TempDir(), 1)
	c, reports := withRuns(t, writeRun(t, t.TempDir(), 2), filepath.Join(dir, consoletest.ServerExport), dir)
	other, early, whole := reports[0].ID(), reports[1].ID(), reports[2].ID()
	c.Submit("/runs/" + whole + "/delete")
	if reply := c.Get("/api/v1/runs/" + early); reply.Status != http.StatusNotFound {
		t.Fatalf("the deleted run answers %d", reply.Status)
	}
	c.uploadRuns(dir)
	for _, id := range []string{early, whole} {
		var compared struct{ Runs []consoletest.Run }
		if c.Decode("/api/v1/runs/compare?run="+other+","+id, &compared); len(compared.Runs) != 2 || compared.Runs[1].ID() != whole {
			t.Errorf("%s leads to %+v", id, compared.Runs)
		}
		wantPhrases(t, c.Page("/runs/"+id).Text(), consoletest.RequestRecords)
	}
}
