// Package guidellm reads GuideLLM's benchmarks.json, from version 0.2 on.
package guidellm

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"servescope/collector/fleet"
	"servescope/collector/internal/bench"
	"servescope/collector/run"
	"servescope/collector/trace/pyjson"
)

const tool = "GuideLLM"

// Format is a report with a list of benchmarks.
var Format = bench.Sweep(tool, matches, split, read)

func matches(head *bench.Head) bool {
	return head.Has("benchmarks") && head.Mentions("generative_benchmark", "guidellm_version", "requests_per_second")
}

// split makes a report of each benchmark, with the settings that they share.
func split(text io.Reader, into *bench.Spool) (reports []*io.SectionReader, err error) {
	shared := map[string][]byte{}
	err = bench.ReadDocument(text, func(d *jsontext.Decoder) error {
		return pyjson.Members(d, func(name string) error {
			switch name {
			case "benchmarks":
				return pyjson.Elements(d, func() error {
					one, err := into.Copy(d)
					reports = append(reports, one)
					return err
				})
			case "metadata", "args", "config":
				value, err := d.ReadValue()
				if value.Kind() == '{' {
					shared[name] = []byte(pyjson.Text(value))
				}
				return err
			}
			return d.SkipValue()
		})
	})
	if err != nil {
		return nil, err
	} else if len(reports) == 0 {
		return nil, errors.New("its list of benchmarks is empty")
	}
	opening := []byte("{")
	for _, name := range []string{"metadata", "args", "config"} {
		if value := shared[name]; value != nil {
			opening = fmt.Appendf(opening, "%q:%s,", name, value)
		}
	}
	if len(opening) > maxSharedBytes {
		return nil, fmt.Errorf("its settings are larger than the limit of %d MiB", maxSharedBytes>>20)
	}
	opening = append(opening, `"benchmarks":[`...)
	for i, one := range reports {
		if reports[i], err = into.Join(bytes.NewReader(opening), one, strings.NewReader("]}")); err != nil {
			return nil, err
		}
	}
	return reports, nil
}

const maxSharedBytes = 1 << 20

// report has a single benchmark.
type report struct {
	Metadata struct {
		Version bench.Text `json:"guidellm_version"`
	} `json:"metadata"`
	// Args is of versions 0.4 to 0.6, and Config of later ones.
	Args       bench.Optional[reportArgs]   `json:"args"`
	Config     bench.Optional[reportConfig] `json:"config"`
	Benchmarks [1]benchmark                 `json:"benchmarks"`
}

type benchmark struct {
	benchmarkSettings
	Duration bench.Number `json:"duration"`
	// Totals moved into Metrics in version 0.4.
	Totals  *byStatus[bench.Number] `json:"request_totals"`
	Metrics struct {
		Totals *byStatus[bench.Number] `json:"request_totals"`
		// Latency is in seconds.
		Latency    byStatus[distribution] `json:"request_latency"`
		ISL        byStatus[distribution] `json:"prompt_token_count"`
		OSL        byStatus[distribution] `json:"output_token_count"`
		TTFT       byStatus[distribution] `json:"time_to_first_token_ms"`
		OutputRate byStatus[distribution] `json:"output_tokens_per_second"`
		// GuideLLM's own "time per output token" includes the first token. This one is the other tools' TPOT.
		TPOT byStatus[distribution] `json:"inter_token_latency_ms"`
	} `json:"metrics"`
	Requests requestLists `json:"requests"`
}

type byStatus[T any] struct {
	Successful T `json:"successful"`
	Errored    T `json:"errored"`
	Incomplete T `json:"incomplete"`
}

type distribution struct {
	Mean        bench.Number `json:"mean"`
	Median      bench.Number `json:"median"`
	Sum         bench.Number `json:"total_sum"`
	Percentiles struct {
		P75 bench.Number `json:"p75"`
		P90 bench.Number `json:"p90"`
		P95 bench.Number `json:"p95"`
		P99 bench.Number `json:"p99"`
	} `json:"percentiles"`
}

// stats is empty if the mean is 0, which is how GuideLLM writes what it did not measure.
func (d distribution) stats(scale float64) run.Stats {
	if !bench.Positive(d.Mean.Reading).IsKnown() {
		return run.Stats{}
	}
	p := d.Percentiles
	return run.Stats{
		Mean: d.Mean.Times(scale), P50: d.Median.Times(scale),
		P75: p.P75.Times(scale), P90: p.P90.Times(scale), P95: p.P95.Times(scale), P99: p.P99.Times(scale),
	}
}

// requestLists streams the requests that ended. Their texts make up most of a report.
type requestLists struct {
	all     *bench.Requests
	count   int
	untimed bool
}

type request struct {
	ID      bench.Text   `json:"request_id"`
	ISL     bench.Number `json:"prompt_tokens"`
	OSL     bench.Number `json:"output_tokens"`
	TTFT    bench.Number `json:"time_to_first_token_ms"`
	TPOT    bench.Number `json:"inter_token_latency_ms"`
	Latency bench.Number `json:"request_latency"`
	Info    struct {
		Conversation bench.Text   `json:"conversation_id"`
		Turn         bench.Number `json:"turn_index"`
		Error        bench.Text   `json:"error"`
		Timings      struct {
			Start bench.Number `json:"request_start"`
			End   bench.Number `json:"request_end"`
		} `json:"timings"`
	} `json:"info"`
	Start bench.Number `json:"request_start_time"`
	End   bench.Number `json:"request_end_time"`
	// These are of versions before 0.4.
	OldStart bench.Number `json:"start_time"`
	OldEnd   bench.Number `json:"end_time"`
	OldError bench.Text   `json:"error"`
}

func (l *requestLists) read(d *jsontext.Decoder) error {
	return pyjson.Members(d, func(status string) error {
		if status != "successful" && status != "errored" {
			return d.SkipValue()
		}
		return pyjson.Elements(d, func() error {
			var r request
			if err := json.UnmarshalDecode(d, &r); err != nil {
				return err
			}
			return l.add(r, status == "errored")
		})
	})
}

func (l *requestLists) add(r request, failed bool) error {
	end := r.End.Or(r.OldEnd.Reading).Or(r.Info.Timings.End.Reading)
	start := r.Start.Or(r.OldStart.Reading).Or(r.Info.Timings.Start.Reading).Or(end)
	added := run.Request{
		ID: r.ID.Clipped(), Conversation: r.Info.Conversation.Clipped(), Turn: r.Info.Turn.Int(),
		Start: unixTime(start), End: fleet.Later(unixTime(start), unixTime(end)), ISL: r.ISL.Reading, OSL: r.OSL.Reading,
		TTFT: bench.Positive(r.TTFT.Reading), TPOT: bench.Positive(r.TPOT.Reading), E2E: r.Latency.Times(1e3),
	}
	if failed {
		added.Failure = &run.Failure{Message: cmp.Or(r.Info.Error, r.OldError).Clipped()}
	}
	l.count, l.untimed = l.count+1, l.untimed || added.Start.IsZero()
	return l.all.Add(run.Profiling, added)
}

func unixTime(seconds fleet.Reading) time.Time {
	if v, _ := seconds.Get(); v > 0 && v < 9e9 {
		return time.UnixMicro(int64(math.Round(v * 1e6)))
	}
	return time.Time{}
}

func read(d *jsontext.Decoder, requests *bench.Requests) (*run.Data, error) {
	var r report
	readLists := json.UnmarshalFromFunc(func(d *jsontext.Decoder, l *requestLists) error {
		l.all = requests
		return l.read(d)
	})
	if err := json.UnmarshalDecode(d, &r, json.WithUnmarshalers(readLists)); err != nil {
		return nil, err
	}
	b := &r.Benchmarks[0]
	totals := cmp.Or(b.Metrics.Totals, b.Totals)
	if totals == nil || !totals.Successful.IsKnown() {
		return nil, errors.New("it has no request_totals, which GuideLLM writes from version 0.2 on")
	}
	data := &run.Data{}
	data.Reported[run.Profiling] = b.summary(totals)
	r.settings().Describe(data)
	data.Benchmark.Tool = bench.NewTool(tool, r.Metadata.Version)
	definitions := run.Definitions{
		TTFT: bench.ToFirstText, TPOT: bench.PerRequestWeighted, E2E: bench.ToStreamEnd,
		InputTokens: bench.ByServer, OutputTokens: bench.ByServer, Duration: bench.MeasuredWindow, Percentiles: bench.NearestRank,
	}
	if b.Config.Value.PreferServer == "false" {
		definitions.InputTokens, definitions.OutputTokens = bench.ByClient, ""
	}

	switch ended := totals.Successful.Int() + totals.Errored.Int(); {
	case b.Requests.count == 0:
	case b.Requests.count != ended:
		data.Warnings = append(data.Warnings, fmt.Sprintf("The file lists %d of its %d requests. The figures are those of its summary.", b.Requests.count, ended))
	case !b.Requests.untimed:
		if err := requests.MoveTo(data); err != nil {
			return nil, err
		}
		definitions.TPOT, definitions.Percentiles = bench.PerRequest, bench.Interpolated
	}
	if n := totals.Incomplete.Int(); n > 0 {
		data.Warnings = append(data.Warnings, fmt.Sprintf("Requests that were still running at the end are left out: %d.", n))
	}
	data.Benchmark.Definitions = definitions
	return data, nil
}

func (b *benchmark) summary(totals *byStatus[bench.Number]) run.ClientSummary {
	m := &b.Metrics
	c := run.ClientSummary{Requests: totals.Successful.Plus(totals.Errored.Reading), Errors: totals.Errored.Reading, Seconds: bench.Positive(b.Duration.Reading)}
	if totals.Successful.AtLeast(1) {
		c.ISL, c.OSL = m.ISL.Successful.stats(1), m.OSL.Successful.stats(1)
		c.TTFT, c.TPOT, c.E2E = m.TTFT.Successful.stats(1), m.TPOT.Successful.stats(1), m.Latency.Successful.stats(1e3)
		c.InputTokens, c.OutputTokens = m.ISL.Successful.Sum.Reading, m.OSL.Successful.Sum.Reading
		c.StatedOutputRate = m.OutputRate.Successful.Mean.Reading
	}
	return c
}
