package genaiperf

import (
	"errors"
	"regexp"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"servescope/collector/fleet"
	"servescope/collector/internal/bench"
	"servescope/collector/run"
	"servescope/collector/trace"
	"servescope/collector/trace/pyjson"
)

// experiment is Perf Analyzer's record of one level of load. It has the replies, and no counts of tokens.
type experiment struct {
	level struct {
		Mode  bench.Text `json:"mode"`
		Value bench.Text `json:"value"`
	}
	requests *bench.Requests
}

type request struct {
	Start   bench.Nanoseconds   `json:"timestamp"`
	Times   []bench.Nanoseconds `json:"response_timestamps"`
	Outputs []output            `json:"response_outputs"`
}

// output is whether a chunk has text. A stream opens and closes with chunks that have none.
type output bool

var hasText = regexp.MustCompile(`"(content|reasoning_content|text|text_output|generated_text)"\s*:\s*"[^"]`)

func (o *output) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	var chunk struct {
		// Response is what an HTTP server sent, and Text is Triton's.
		Response bench.Text `json:"response"`
		Text     bench.Text `json:"text_output"`
	}
	err := json.UnmarshalDecode(d, &chunk)
	*o = chunk.Text != "" || output(hasText.MatchString(string(chunk.Response)))
	return err
}

func (e *experiment) readFile(d *jsontext.Decoder) error {
	var count int
	return pyjson.Members(d, func(name string) error {
		if name != "experiments" {
			return d.SkipValue()
		}
		return pyjson.Elements(d, func() error {
			if count++; count > 1 {
				return errors.New("it has several experiments, so it is Perf Analyzer's own and not from genai-perf")
			}
			return e.read(d)
		})
	})
}

func (e *experiment) read(d *jsontext.Decoder) error {
	return pyjson.Members(d, func(name string) error {
		switch name {
		case "experiment":
			return json.UnmarshalDecode(d, &e.level)
		case "requests":
			return pyjson.Elements(d, func() error {
				var r request
				if err := json.UnmarshalDecode(d, &r); err != nil {
					return err
				}
				return e.add(r)
			})
		}
		return d.SkipValue()
	})
}

// add leaves out a request whose reply has no text, as genai-perf does.
func (e *experiment) add(r request) error {
	var first, last time.Time
	for i, at := range r.Times[:min(len(r.Times), len(r.Outputs))] {
		if r.Outputs[i] && at >= r.Start {
			if last = time.Unix(0, int64(at)); first.IsZero() {
				first = last
			}
		}
	}
	if first.IsZero() {
		return nil
	}
	start := time.Unix(0, int64(r.Start))
	return e.requests.Add(run.Profiling, run.Request{
		Start: start, End: last, TTFT: fleet.Known(trace.Ms(first.Sub(start))), E2E: fleet.Known(trace.Ms(last.Sub(start))),
	})
}

func (e *experiment) describe(s bench.Settings) {
	switch e.level.Mode {
	case "concurrency":
		s.SetLoad(e.level.Value, "")
	case "request_rate":
		s.SetLoad("", e.level.Value)
	}
}
