// Package aiperf reads the files that the AIPerf load generator writes. [Recognise] detects them by their
// content, [Group] sorts loose files into runs, and [Files] reads those of one run into run.Data, through
// the engine adapters.
package aiperf

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"servescope/collector/internal/bench"
	"servescope/collector/run"
)

// Format is one of AIPerf's files, under its usual name.
type Format string

// The Formats.
const (
	ServerJSON Format = "server_metrics_export.json"
	ServerCSV  Format = "server_metrics_export.csv"
	Records    Format = "profile_export.jsonl"
	Statistics Format = "profile_export_aiperf.json"

	Scrapes       Format = "server_metrics_export.jsonl"
	StatisticsCSV Format = "profile_export_aiperf.csv"
)

// ErrNotRun means that a file is in none of the Formats.
var ErrNotRun = errors.New("it is none of AIPerf's files")

var (
	seriesList  = regexp.MustCompile(`"series"\s*:\s*\[`)
	oldRecords  = regexp.MustCompile(`"records"\s*:\s*\{`)
	sliceList   = regexp.MustCompile(`"timeslices"\s*:\s*\[`)
	csvHeader   = regexp.MustCompile(`(?im)^(.*[,;\t])?[" ]*(endpoint[" ]*[,;\t](.*[,;\t])?[" ]*metric|metric[" ]*[,;\t](.*[,;\t])?[" ]*endpoint)[" ]*([,;\t]|$)`)
	benchmarkID = regexp.MustCompile(`benchmark_id(?:"\s*:\s*"|: )([\w-]+)`)
)

// Recognise detects a file's Format from its first bytes, given as UTF-8. It also returns the benchmark id
// if they hold one.
func Recognise(head []byte) (format Format, id string, err error) {
	hasKey := func(keys ...string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return bytes.Contains(head, []byte(`"`+key+`"`)) })
	}
	if list, ok := bytes.CutPrefix(head, []byte("[")); ok && hasKey("request_start_ns", "credit_phase", "timestamp_ns") {
		head = list
	}
	switch head = bytes.TrimSpace(head); {
	case len(head) == 0:
		return "", "", errors.New("it is empty")
	case head[0] != '{' && bench.IsStatisticsCSV(head):
		return StatisticsCSV, "", nil
	case head[0] != '{':
		// GPU telemetry has the same first columns, but no types.
		if header := csvHeader.Find(bench.WithNewlines(head[:min(len(head), 16<<10)])); !bytes.Contains(bytes.ToLower(header), []byte("type")) {
			return "", "", ErrNotRun
		}
		format = ServerCSV
	case hasKey("endpoint_url", "timeslices") && seriesList.Match(head):
		format = ServerJSON
	case hasKey("endpoint_url") && hasKey("timestamp_ns") && hasKey("metrics"):
		return Scrapes, "", nil
	case hasKey("metadata") && hasKey("metrics") && hasKey("request_start_ns", "credit_phase"):
		return Records, "", nil
	case (hasKey("request_count", "error_request_count") || oldRecords.Match(head)) && hasKey("input_config", "error_summary") && !sliceList.Match(head):
		format = Statistics
	case hasKey("endpoints_configured") && hasKey("metrics"):
		format = ServerJSON // of a run in which nothing was scraped
	default:
		return "", "", ErrNotRun
	}
	if match := benchmarkID.FindSubmatch(head); match != nil && string(match[1]) != "None" {
		id = string(match[1])
	}
	return format, id, nil
}

// Files accumulates the parsed files of one run. The zero value is empty, holds everything in memory, and
// also sets the Data's Requests.
type Files struct {
	server, serverCSV, scraped [2][]*series
	requests                   *bench.Requests
	// streamed means that the requests are the caller's.
	streamed bool
	// reported is from the JSON summary, and reportedCSV stands in for it.
	reported, reportedCSV [2]run.ClientSummary
	id, version, seed     bench.Text
	config                *inputConfig
	warnings              []string
}

// NewFiles begins a run, whose requests it adds to the given ones.
func NewFiles(requests *bench.Requests) *Files { return &Files{requests: requests, streamed: true} }

// Read reads one file, as UTF-8. The name is for warnings.
func (f *Files) Read(format Format, name string, text io.Reader) (err error) {
	var warning string
	switch format {
	case ServerJSON:
		err = f.readServerJSON(text)
	case ServerCSV:
		warning, err = f.readServerCSV(text)
	case Records:
		warning, err = f.readRecords(text)
	case Statistics:
		err = f.readStatistics(text)
	case Scrapes:
		warning, err = f.readScrapes(text)
	case StatisticsCSV:
		warning, err = f.readStatisticsCSV(text)
	default:
		err = ErrNotRun
	}
	if warning != "" {
		f.warnings = append(f.warnings, name+": "+warning)
	}
	return err
}

// BenchmarkID is empty if no file has one.
func (f *Files) BenchmarkID() string { return f.id.Clipped() }

// Data derives the run. The Files cannot be used afterwards.
func (f *Files) Data() (*run.Data, error) {
	data := &run.Data{Reported: f.reported, Warnings: f.warnings}
	if err := f.moveRequests(data); err != nil {
		return nil, err
	}
	if !f.reported[run.Profiling].Requests.IsKnown() {
		data.Reported = f.reportedCSV
	}
	f.describe(data)
	if listed, counted := data.Records(run.Profiling).Len(), data.Reported[run.Profiling].Requests; listed > 0 && counted.AtLeast(float64(listed+1)) {
		data.Warnings = append(data.Warnings, fmt.Sprintf("The records have only %d of the %s requests that AIPerf's summary counts. The client's figures cover those %[1]d.",
			listed, bench.TextOf(counted)))
	}
	data.Incomplete = len(data.Warnings) > 0 // each is about a file that is cut off, or a benchmark that was cancelled
	f.chooseServerSeries()
	f.separateWarmup(data)
	for phase := range f.server {
		all := f.server[phase]
		f.server[phase] = nil // so that each endpoint's series can be freed once it is replayed
		var err error
		if data.Servers[phase], err = replay(all); err != nil {
			return nil, err
		}
		for _, endpoint := range data.Servers[phase].Endpoints {
			data.Benchmark.Model = cmp.Or(data.Benchmark.Model, endpoint.Model)
		}
	}
	if r := run.New(run.Info{}, data); !r.Has(run.Profiling) && !r.Has(run.Warmup) {
		return nil, errors.New("it holds no requests, and no metrics of TensorRT-LLM, Dynamo, vLLM, SGLang, llama.cpp or LMCache")
	}
	return data, nil
}

// chooseServerSeries prefers the JSON export, then the scrapes, then the CSV. The scrapes also give time slices
// to an export that has none.
func (f *Files) chooseServerSeries() {
	isEmpty := func(phases [2][]*series) bool { return len(phases[run.Profiling])+len(phases[run.Warmup]) == 0 }
	switch {
	case !isEmpty(f.server):
		for phase, exported := range f.server {
			if !slices.ContainsFunc(exported, func(s *series) bool { return len(s.intervals) > 0 }) {
				addSlices(exported, f.scraped[phase])
			}
		}
	case !isEmpty(f.scraped):
		f.server = f.scraped
	default:
		f.server = f.serverCSV
	}
	f.scraped = [2][]*series{}
}

// separateWarmup splits an export without a warmup block into two phases, at the first profiling request.
func (f *Files) separateWarmup(data *run.Data) {
	if len(f.server[run.Warmup]) > 0 || data.Records(run.Warmup).Len() == 0 || data.Records(run.Profiling).Len() == 0 {
		return
	}
	start := data.Records(run.Profiling).Start().UnixNano()
	straddles := func(s *series) bool {
		return len(s.intervals) > 0 && s.intervals[0].end <= start && start < s.intervals[len(s.intervals)-1].end
	}
	if !slices.ContainsFunc(f.server[run.Profiling], straddles) {
		return
	}
	for i, s := range f.server[run.Profiling] {
		before, after := s.splitAt(start)
		f.server[run.Warmup], f.server[run.Profiling][i] = append(f.server[run.Warmup], before), after
	}
}
