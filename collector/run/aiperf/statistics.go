package aiperf

import (
	"cmp"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"servescope/collector/fleet"
	"servescope/collector/internal/bench"
	"servescope/collector/run"
	"servescope/collector/trace/pyjson"
)

// readStatistics reads profile_export_aiperf.json.
func (f *Files) readStatistics(content io.Reader) error {
	profiling, warmup := bench.Statistics{}, bench.Statistics{}
	var cancelled bool
	var errors []struct {
		Details failure      `json:"error_details"`
		Count   bench.Number `json:"count"`
	}
	err := bench.ReadDocument(content, func(d *jsontext.Decoder) error {
		return pyjson.Members(d, func(name string) error {
			switch name {
			case "records": // until October 2025
				return profiling.ReadObject(d)
			case "warmup_metrics":
				return warmup.ReadObject(d)
			case "was_cancelled":
				return json.UnmarshalDecode(d, &cancelled)
			case "error_summary":
				return json.UnmarshalDecode(d, &errors)
			}
			return f.readProvenance(d, name, func() error { return profiling.ReadMember(d, name) })
		})
	})
	f.reported = [2]run.ClientSummary{run.Profiling: summaryOf(profiling), run.Warmup: summaryOf(warmup)}
	var failures []run.FailureCount
	for _, e := range errors {
		failures = append(failures, run.FailureCount{Failure: e.Details.failure(), Count: e.Count.Int()})
	}
	f.reported[run.Profiling].Failures = run.Commonest(failures)
	if cancelled {
		f.warnings = append(f.warnings, "AIPerf was cancelled before the benchmark ended.")
	}
	return err
}

func (f *Files) readStatisticsCSV(content io.Reader) (warning string, err error) {
	statistics, warning, err := bench.ReadStatisticsCSV(content)
	f.reportedCSV[run.Profiling] = summaryOf(statistics)
	return warning, err
}

func summaryOf(s bench.Statistics) run.ClientSummary {
	summary := s.Summary()
	// A version that counts requests leaves out a count of 0.
	if s["request_count"].Avg.IsKnown() {
		summary.Errors = summary.Errors.Or(fleet.Known(0))
	}
	return summary
}

// readProvenance reads a member that both JSON exports have, and calls other for any other.
func (f *Files) readProvenance(d *jsontext.Decoder, name string, other func() error) error {
	text := func(into *bench.Text) error {
		var value bench.Text
		err := value.UnmarshalJSONFrom(d)
		*into = cmp.Or(*into, value)
		return err
	}
	switch name {
	case "benchmark_id":
		return text(&f.id)
	case "aiperf_version":
		return text(&f.version)
	case "run_info":
		return pyjson.Members(d, func(name string) error {
			if name == "random_seed" {
				return text(&f.seed)
			}
			return d.SkipValue()
		})
	case "input_config":
		var config bench.Optional[*inputConfig]
		err := config.UnmarshalJSONFrom(d)
		f.config = cmp.Or(f.config, config.Value)
		return err
	}
	return other()
}
