package aiperf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"servescope/collector/fleet"
	"servescope/collector/internal/bench"
	"servescope/collector/run"
	"servescope/collector/trace"
)

// record is one line of profile_export.jsonl.
type record struct {
	Metadata struct {
		Phase        bench.Text        `json:"benchmark_phase"`
		Start        bench.Nanoseconds `json:"request_start_ns"`
		End          bench.Nanoseconds `json:"request_end_ns"`
		ID           bench.Text        `json:"x_request_id"`
		Conversation bench.Text        `json:"conversation_id"`
		Turn         bench.Number      `json:"turn_index"`
		Depth        bench.Number      `json:"agent_depth"`
		Cancelled    bool              `json:"was_cancelled"`
		// Early AIPerf versions have these in place of Phase and the times.
		CreditPhase bench.Text        `json:"credit_phase"`
		Timestamp   bench.Nanoseconds `json:"timestamp_ns"`
	} `json:"metadata"`
	Metrics struct {
		ISL  metricValue `json:"input_sequence_length"`
		OSL  metricValue `json:"output_sequence_length"`
		TTFT metricValue `json:"time_to_first_token"`
		TPOT metricValue `json:"inter_token_latency"`
		E2E  metricValue `json:"request_latency"`
		// OldTTFT is TTFT in early AIPerf versions.
		OldTTFT metricValue `json:"ttft"`
	} `json:"metrics"`
	Error *failure `json:"error"`
}

type metricValue struct {
	Value bench.Number `json:"value"`
	Unit  bench.Unit   `json:"unit"`
}

func (m metricValue) reading() fleet.Reading { return m.Value.Times(m.Unit.Milliseconds()) }

type failure struct {
	Code    bench.Number `json:"code"`
	Type    bench.Text   `json:"type"`
	Message bench.Text   `json:"message"`
}

func (f failure) failure() run.Failure {
	return run.Failure{Code: f.Code.Int(), Type: f.Type.Clipped(), Message: f.Message.Clipped()}
}

func (f *Files) readRecords(content io.Reader) (warning string, err error) {
	if f.requests == nil {
		f.requests = bench.NewRequests(context.Background(), nil)
	}
	return bench.ReadLines(content, "requests", f.readRecord)
}

func (f *Files) moveRequests(data *run.Data) error {
	if f.requests == nil {
		return nil
	} else if err := f.requests.MoveTo(data); err != nil || f.streamed {
		return err
	}
	return data.SetRequests(context.Background())
}

func (f *Files) readRecord(d *jsontext.Decoder) error {
	var r record
	if err := json.UnmarshalDecode(d, &r); err != nil {
		return err
	}
	meta, metrics := &r.Metadata, &r.Metrics
	start := cmp.Or(meta.Start, meta.Timestamp)
	if start == 0 {
		return errors.New("the record has no metadata.request_start_ns")
	}
	request := run.Request{
		ID: meta.ID.Clipped(), Conversation: meta.Conversation.Clipped(), Turn: meta.Turn.Int(), Depth: meta.Depth.Int(),
		Start: time.Unix(0, int64(start)), End: time.Unix(0, int64(max(start, meta.End))), Cancelled: meta.Cancelled,
		ISL: metrics.ISL.reading(), OSL: metrics.OSL.reading(),
		TTFT: metrics.TTFT.reading().Or(metrics.OldTTFT.reading()), TPOT: metrics.TPOT.reading(), E2E: metrics.E2E.reading(),
	}
	if took, ok := trace.Seconds(request.E2E.Times(1e-3)); ok && meta.End == 0 {
		request.End = request.Start.Add(took)
	}
	if r.Error != nil {
		request.Failure = new(r.Error.failure())
	}
	phase, err := phaseOf(cmp.Or(meta.Phase, meta.CreditPhase))
	if err != nil {
		return err
	}
	return f.requests.Add(phase, request)
}

func phaseOf(name bench.Text) (run.Phase, error) {
	switch name {
	case "profiling", "":
		return run.Profiling, nil
	case "warmup":
		return run.Warmup, nil
	}
	return 0, fmt.Errorf("the phase %.40q is neither warmup nor profiling", name)
}
