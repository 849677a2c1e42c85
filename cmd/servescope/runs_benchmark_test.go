package main

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"servescope/collector/run/aiperf/aiperftest"
	"servescope/handlers/consoletest"
)

// BenchmarkImportAgainstPython runs "servescope import" on a generated export of over 500 MB, kept
// copy included, and has Python's json.load read the same file.
func BenchmarkImportAgainstPython(b *testing.B) {
	python, err := exec.LookPath("python3")
	if err != nil {
		b.Skip("python3 is not installed")
	}
	program, path := buildProgram(b), filepath.Join(b.TempDir(), consoletest.ServerExport)
	bytes, output := writeLargeExport(b, path)
	for b.Loop() {
		printed, ours := measure(b, program, "import", "--json", "--data-dir", b.TempDir(), path)
		_, theirs := measure(b, python, "-c", "import json, os, sys; data = json.load(open(sys.argv[1])); os._exit(0)", path)
		wantPhrases(b, printed, fmt.Sprintf(`"output_tokens":%.0f,`, output))

		b.ReportMetric(float64(bytes)/1e6, "file-MB")
		b.ReportMetric(ours.wall.Seconds()/theirs.wall.Seconds(), "time/python")
		b.ReportMetric(ours.cpu.Seconds()/theirs.cpu.Seconds(), "cpu/python")
		b.ReportMetric(ours.peak/theirs.peak, "memory/python")
		b.Logf("import: %+v; json.load: %+v", ours, theirs)
	}
}

type cost struct {
	wall, cpu time.Duration
	// peak is resident memory, in KiB on Linux.
	peak float64
}

func measure(b *testing.B, program string, args ...string) (printed string, _ cost) {
	command, start := exec.CommandContext(b.Context(), program, args...), time.Now()
	output, err := command.CombinedOutput()
	if err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	state := command.ProcessState
	return string(output), cost{time.Since(start), state.UserTime() + state.SystemTime(), float64(state.SysUsage().(*syscall.Rusage).Maxrss)}
}

// vllmFamilies has about the mix of a vLLM page: the adapters read half of it.
var vllmFamilies = []struct {
	kind   string
	names  []string
	unread int
}{
	{"gauge", []string{"kv_cache_usage_perc", "num_requests_running", "num_requests_waiting"}, 10},
	{"counter", []string{
		"prompt_tokens", "generation_tokens", "prefix_cache_hits", "prefix_cache_queries", "external_prefix_cache_hits",
		"external_prefix_cache_queries", "num_preemptions", "request_success",
	}, 12},
	{"histogram", []string{
		"time_to_first_token_seconds", "inter_token_latency_seconds", "e2e_request_latency_seconds",
		"request_queue_time_seconds", "request_time_per_output_token_seconds",
	}, 8},
}

// writeLargeExport writes eight workers' random slices, indented as AIPerf does, and returns the
// file's size and their output tokens.
func writeLargeExport(b *testing.B, path string) (bytes int64, output float64) {
	const workers, ticks = 8, 3400
	file, err := os.Create(path)
	if err != nil {
		b.Fatal(err)
	}
	w, random := bufio.NewWriter(file), rand.New(rand.NewPCG(1, 2))
	comma := func(i int) string { return ","[:min(i, 1)] }
	fmt.Fprint(w, "{\n  \"schema_version\": \"1.0\",\n  \"metrics\": {")
	for g, group := range vllmFamilies {
		for f := range len(group.names) + group.unread {
			name := fmt.Sprint("unread_", group.kind, f)
			if f < len(group.names) {
				name = group.names[f]
			}
			fmt.Fprintf(w, "%s\n    \"vllm:%s\": {\n      \"type\": %q,\n      \"series\": [", comma(g+f), name, group.kind)
			for worker := range workers {
				fmt.Fprintf(w, "%s\n        {\n          \"endpoint_url\": \"http://w%d:1/metrics\",\n", comma(worker), worker)
				fmt.Fprintf(w, "          \"labels\": {\"engine\": \"0\", \"worker_id\": \"%d\"},\n          \"timeslices\": [", worker)
				for tick := range ticks {
					fmt.Fprint(w, comma(tick))
					if total := writeSlice(w, random, group.kind, aiperftest.Epoch.UnixNano()+int64(tick)*1e9+int64(worker)*1e8); name == "generation_tokens" {
						output += total
					}
				}
				fmt.Fprint(w, "\n          ]\n        }")
			}
			fmt.Fprint(w, "\n      ]\n    }")
		}
	}
	fmt.Fprint(w, "\n  }\n}\n")
	flushed := w.Flush()
	info, err := file.Stat()
	if err := errors.Join(flushed, err, file.Close()); err != nil {
		b.Fatal(err)
	}
	return info.Size(), output
}

func writeSlice(w *bufio.Writer, random *rand.Rand, kind string, start int64) (total float64) {
	const indent = "\n              "
	fmt.Fprintf(w, "\n            {"+indent+`"start_ns": %d,`+indent+`"end_ns": %d,`, start, start+1e9)
	switch v := random.Float64(); kind {
	case "gauge":
		fmt.Fprintf(w, indent+`"avg": %v,`+indent+`"min": %v,`+indent+`"max": %v`, v, v/2, (1+v)/2)
	case "counter":
		total = float64(random.IntN(5000))
		fmt.Fprintf(w, indent+`"total": %.1f,`+indent+`"rate": %.1[1]f`, total)
	default:
		count := 0
		fmt.Fprint(w, indent+`"buckets": {`)
		for bound := range 22 {
			if bound > 5 && bound < 14 {
				count += random.IntN(4)
			}
			fmt.Fprintf(w, indent+`  "%v": %d,`, float64(int(1)<<bound)/1000, count)
		}
		fmt.Fprintf(w, indent+`  "+Inf": %d`+indent+"},"+indent+`"count": %[1]d,`+indent+`"sum": %v,`+indent+`"avg": %v`, count, v*float64(count), v)
	}
	fmt.Fprint(w, "\n            }")
	return total
}
