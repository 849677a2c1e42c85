package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"servescope/collector/run/aiperf/aiperftest"
	"servescope/handlers/consoletest"
)

var largeRunRequests = flag.Int("large-run.requests", 2_000_000, "the size of the run in BenchmarkLargeRun")

// BenchmarkLargeRun imports a run of the largest size, opens its page on a console that has not shown it, and then
// asks for what takes a pass over its requests. It does the same for a run of 2,000 requests.
func BenchmarkLargeRun(b *testing.B) {
	const budgetMiB, budgetRatio = 500, 5
	program := buildProgram(b)
	for _, shape := range []struct {
		name          string
		conversations int
	}{{"single requests", 0}, {"100 conversations", 100}} {
		b.Run(shape.name, func(b *testing.B) {
			for b.Loop() {
				small, large := viewRun(b, program, 2000, shape.conversations), viewRun(b, program, *largeRunRequests, shape.conversations)
				ratio := large.firstView.Seconds() / small.firstView.Seconds()
				b.ReportMetric(ratio, "first-view/2000")
				b.ReportMetric(large.importMiB, "import-MiB")
				b.ReportMetric(large.firstViewMiB, "first-view-MiB")
				b.ReportMetric(large.allPagesMiB, "all-pages-MiB")
				b.Logf("2,000 requests: %s\n%d requests: %s", small, *largeRunRequests, large)
				if peak := max(large.importMiB, large.allPagesMiB); peak > budgetMiB || ratio > budgetRatio {
					b.Errorf("%.0f MiB and %.1f times the first view are over the budget of %d and %d", peak, ratio, budgetMiB, budgetRatio)
				}
			}
		})
	}
}

// runCost has processor times, which other work on the machine changes least, and peaks of resident memory.
type runCost struct {
	importing, firstView                 time.Duration
	importMiB, firstViewMiB, allPagesMiB float64
	otherPages                           []string
}

func (c runCost) String() string {
	return fmt.Sprintf("import %v, %.0f MiB; first view %v, %.0f MiB; %v, %.0f MiB",
		c.importing.Round(time.Millisecond), c.importMiB, c.firstView, c.firstViewMiB, c.otherPages, c.allPagesMiB)
}

func viewRun(b *testing.B, program string, requests, conversations int) (spent runCost) {
	dir, path := b.TempDir(), filepath.Join(b.TempDir(), consoletest.RequestRecords)
	writeRequests(b, path, requests, conversations)
	printed, imported := measure(b, program, "import", "--json", "--data-dir", dir, path)
	wantPhrases(b, printed, fmt.Sprintf(`"requests":%d,`, requests))
	consoletest.Check(b, os.Remove(path))
	spent.importing, spent.importMiB = imported.cpu, imported.peak/1024

	var c *console
	var process procfs.Proc
	var report consoletest.Run
	consoletest.Check(b, json.Unmarshal([]byte(printed), &report))
	// view returns the processor time of a page.
	view := func(query string) float64 {
		before := must(process.Stat())(b).CPUTime()
		c.Body("/runs/" + report.ID() + query)
		return must(process.Stat())(b).CPUTime() - before
	}
	peakMiB := func() float64 { return float64(must(process.NewStatus())(b).VmHWM) / (1 << 20) }
	seconds := func(s float64) time.Duration { return time.Duration(s * 1e9).Round(time.Millisecond) }
	spent.firstView = seconds(medianOf(5, func() float64 {
		if c != nil {
			c.stop()
		}
		command := exec.CommandContext(b.Context(), program, "--listen", "127.0.0.1:0", "--data-dir", dir, "--poll", "1m")
		c = startCommand(b, command)
		process = must(procfs.NewProc(command.Process.Pid))(b)
		return view("")
	}))
	defer c.stop()
	spent.firstViewMiB = peakMiB()
	for _, query := range []string{
		"percentile=99", "page=50", "sort=duration", "failed=1", "q=c0ffee", "q=request", fmt.Sprint("at=", aiperftest.Epoch.Unix()+30), "limit=500", "percentile=95",
	} {
		spent.otherPages = append(spent.otherPages, fmt.Sprint(query, " ", seconds(view("?"+query))))
	}
	spent.allPagesMiB = peakMiB()
	return spent
}

// writeRequests writes 50 overlapping requests a second, with random ids and figures. One in 50 fails. With no
// conversations, each request has one of its own.
func writeRequests(b *testing.B, path string, requests, conversations int) {
	file := must(os.Create(path))(b)
	w, random := bufio.NewWriter(file), rand.New(rand.NewPCG(1, 2))
	id := func() string { return fmt.Sprintf("%016x%016x", random.Uint64(), random.Uint64()) }
	for i := range requests {
		start, conversation, failure := aiperftest.Epoch.UnixNano()+int64(i)*2e7+random.Int64N(3e9), id(), ""
		if conversations > 0 {
			conversation = fmt.Sprintf("session_%06d", random.IntN(conversations))
		}
		if i%50 == 0 {
			failure = `,"error":{"code":503,"type":"Overloaded","message":"Try again later"}`
		}
		fmt.Fprintf(w, `{"metadata":{"benchmark_phase":"profiling","request_start_ns":%d,"request_end_ns":%d,"x_request_id":%q,"conversation_id":%q},"metrics":{`+
			`"time_to_first_token":{"value":%v,"unit":"ms"},"inter_token_latency":{"value":%v,"unit":"ms"},"request_latency":{"value":%v,"unit":"ms"},`+
			`"input_sequence_length":{"value":%d,"unit":"tokens"},"output_sequence_length":{"value":%d,"unit":"tokens"}}%s}`+"\n",
			start, start+1e9+random.Int64N(2e10), id(), conversation,
			900*random.Float64(), 50*random.Float64(), 2e4*random.Float64(), random.IntN(9000), random.IntN(900), failure)
	}
	consoletest.Check(b, errors.Join(w.Flush(), file.Close()))
}
