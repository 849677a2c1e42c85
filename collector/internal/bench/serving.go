package bench

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"servescope/collector/fleet"
	"servescope/collector/run"
	"servescope/collector/trace"
	"servescope/collector/trace/pyjson"
)

// maxFields is several times what either tool writes.
const maxFields = 500

// Serving is the result of vLLM's serving benchmark, or of SGLang's, which began as a copy of it.
type Serving struct {
	// Fields are its numbers and strings.
	Fields map[string]Text
	// Labels are the names of the Fields that are strings.
	Labels []string

	// columns have a value for each request. That of "itls" is the sum of the request's list.
	columns map[string]run.Column
	errors  []string
	count   int
}

// ReadServing reads one result. other reads or skips each member that is an object.
func ReadServing(d *jsontext.Decoder, other func(name string) error) (*Serving, error) {
	s := &Serving{Fields: map[string]Text{}, columns: map[string]run.Column{}}
	return s, pyjson.Members(d, func(name string) error {
		kind := d.PeekKind()
		switch {
		case kind == '{':
			return other(name)
		case kind == '[':
			if err := s.readColumn(d, name); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			return nil
		case len(s.Fields) == maxFields:
			return fmt.Errorf("it has more than the limit of %d fields", maxFields)
		}
		var value Text
		err := value.UnmarshalJSONFrom(d)
		if _, twice := s.Fields[name]; kind == '"' && !twice && value != "NaN" {
			s.Labels = append(s.Labels, name)
		}
		s.Fields[name] = Text(value.Clipped())
		return err
	})
}

func (s *Serving) readColumn(d *jsontext.Decoder, name string) error {
	if !slices.Contains([]string{"input_lens", "output_lens", "ttfts", "itls", "latencies", "start_times", "errors"}, name) {
		return d.SkipValue()
	}
	var column run.Column
	var messages map[string]string
	var count int
	err := pyjson.Elements(d, func() (err error) {
		var value fleet.Reading
		switch {
		case count == MaxRequests:
			return ErrManyRequests
		case name == "errors":
			var message Text
			err = message.UnmarshalJSONFrom(d)
			last := lastLine(message)
			s.errors = append(s.errors, share(&messages, last, last))
		case name == "itls":
			err = pyjson.Elements(d, func() error {
				gap, err := ReadNumber(d)
				value = value.Plus(gap)
				return err
			})
		default:
			value, err = ReadNumber(d)
		}
		column, count = column.With(count, value), count+1
		return err
	})
	if err == nil && count > 0 && s.count > 0 && count != s.count {
		return fmt.Errorf("it has %d requests where the lists before it have %d", count, s.count)
	}
	s.columns[name], s.count = column, max(s.count, count)
	return err
}

// lastLine returns the line of a Python traceback that names the error.
func lastLine(message Text) string {
	text := strings.TrimSpace(string(message))
	return strings.Clone(Text(text[strings.LastIndexByte(text, '\n')+1:]).Clipped())
}

// Load returns the concurrency and the request rate, either of which may be Unlimited.
func (s *Serving) Load() (concurrency, rate Text) {
	if rate = s.Fields["request_rate"]; strings.HasPrefix(strings.ToLower(string(rate)), "inf") {
		rate = Unlimited
	}
	return s.Fields["max_concurrency"], rate
}

// Data returns the run. e2e is the tool's word in the keys of the end-to-end latency. end is when the
// benchmark ended, or zero, since the requests' start times count from no fixed instant.
func (s *Serving) Data(e2e string, end time.Time, requests *Requests) (*run.Data, error) {
	var bad error
	number := func(key string) fleet.Reading {
		value, text := s.Fields[key].Number(), s.Fields[key]
		if !value.IsKnown() && !slices.Contains([]Text{"", "NaN", "Infinity"}, text) {
			bad = cmp.Or(bad, fmt.Errorf("%s: %.40q is not a number of 0 or more", key, text))
		}
		return value
	}
	completed := number("completed")
	c := run.ClientSummary{Errors: number("failed"), Seconds: Positive(number("duration"))}
	if done, ok := completed.Get(); ok && number("num_prompts").AtLeast(done) {
		c.Errors = c.Errors.Or(number("num_prompts").Plus(fleet.Known(-done)))
	}
	c.Requests = completed.Plus(c.Errors)
	// Without a request that succeeded, the tools write zeros.
	if completed.AtLeast(1) {
		stats := func(metric string) run.Stats {
			ms := func(statistic string) fleet.Reading {
				key := statistic + "_" + metric + "_ms"
				// For a reply of one chunk, SGLang's TPOT is a little below zero.
				if v, _ := strconv.ParseFloat(string(s.Fields[key]), 64); metric == "tpot" && v < 0 {
					return fleet.Reading{}
				}
				return Positive(number(key))
			}
			return run.Stats{Mean: ms("mean"), P50: ms("median").Or(ms("p50")), P75: ms("p75"), P90: ms("p90"), P95: ms("p95"), P99: ms("p99")}
		}
		c.TTFT, c.TPOT, c.ITL, c.E2E = stats("ttft"), stats("tpot"), stats("itl"), stats(e2e)
		c.InputTokens, c.OutputTokens = Positive(number("total_input_tokens")), number("total_output_tokens")
		c.ISL.Mean, c.OSL.Mean = c.InputTokens.Over(completed), c.OutputTokens.Over(completed)
		c.StatedOutputRate = c.OutputTokens.Over(c.Seconds).Or(number("output_throughput"))
	}
	if bad != nil {
		return nil, bad
	} else if !completed.IsKnown() {
		return nil, errors.New(`it does not say how many requests were "completed"`)
	}
	data := &run.Data{}
	data.Reported[run.Profiling] = c
	if completed == fleet.Known(0) && !c.Errors.IsKnown() && s.count == 0 {
		data.Warnings = append(data.Warnings, "No request succeeded.")
	}
	return data, s.addRequests(data, completed, end, requests)
}

func (s *Serving) addRequests(data *run.Data, completed fleet.Reading, end time.Time, all *Requests) error {
	// Recent versions of vLLM write "latencies" even when they leave out the other lists.
	if _, detailed := s.columns["input_lens"]; !detailed || s.count == 0 {
		return nil
	}
	var succeeded float64
	var ends fleet.Tally
	timed := !end.IsZero()
	for i := range s.count {
		r, start := s.request(i), Positive(s.columns["start_times"].At(i))
		if r.Failure == nil {
			succeeded++
		}
		timed = timed && start.IsKnown()
		ends.Add(start.Plus(r.E2E.Times(1e-3)))
	}
	if want, _ := completed.Get(); succeeded != want {
		data.Warnings = append(data.Warnings, fmt.Sprintf("The file lists %.0f successful requests, and its summary counts %.0f. The figures are the summary's.", succeeded, want))
		return nil
	}
	for i := range s.count {
		r := s.request(i)
		if timed { // the last one ends at end
			before, _ := trace.Seconds(ends.Max().Plus(s.columns["start_times"].At(i).Times(-1)))
			took, _ := trace.Seconds(r.E2E.Times(1e-3))
			r.Start, r.End = end.Add(-before), end.Add(took-before)
		}
		if err := all.Add(run.Profiling, r); err != nil {
			return err
		}
	}
	s.columns, s.errors = nil, nil // deriving needs the memory
	return all.MoveTo(data)
}

func (s *Serving) request(i int) run.Request {
	at := func(name string) fleet.Reading { return s.columns[name].At(i) }
	ttft, gaps := Positive(at("ttfts")).Times(1e3), at("itls").Times(1e3)
	r := run.Request{ISL: at("input_lens"), OSL: at("output_lens"), TTFT: ttft, E2E: Positive(at("latencies")).Times(1e3)}
	if _, listed := s.columns["itls"]; listed && ttft.IsKnown() {
		r.E2E = r.E2E.Or(ttft.Plus(gaps))
	}
	if tokens, _ := r.OSL.Get(); tokens > 1 && gaps.IsKnown() && ttft.IsKnown() {
		r.TPOT = r.E2E.Plus(ttft.Times(-1)).Times(1 / (tokens - 1))
	}
	// A refusal without a reason leaves no message, and no tokens.
	if i < len(s.errors) && s.errors[i] != "" {
		r.Failure = &run.Failure{Message: s.errors[i]}
	} else if r.OSL == fleet.Known(0) && !ttft.IsKnown() {
		r.Failure = &run.Failure{Message: "No reason was recorded."}
	}
	return r
}
