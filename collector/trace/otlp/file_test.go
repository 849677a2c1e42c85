package otlp

import (
	"fmt"
	"strings"
	"testing"

	"servescope/collector/trace"
)

// exportOf is one vLLM request of a second: 100 ms waiting, 200 ms prefill and 700 ms decode.
func exportOf(number int, service string, startS int) string {
	return fmt.Sprintf(`{"resourceSpans":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":%q}}]},
		"scopeSpans":[{"spans":[{"traceId":"%032x","spanId":"%016[2]x","name":"llm_request","kind":2,"status":{"code":0},
		"startTimeUnixNano":"%d000000000","endTimeUnixNano":"%d000000000","attributes":[
		{"key":"gen_ai.request.id","value":{"stringValue":"same"}},
		{"key":"gen_ai.usage.prompt_tokens","value":{"intValue":"12"}},
		{"key":"gen_ai.latency.time_in_queue","value":{"doubleValue":0.1}},
		{"key":"gen_ai.latency.time_in_model_prefill","value":{"doubleValue":0.2}},
		{"key":"gen_ai.latency.time_in_model_decode","value":{"doubleValue":0.7}}]}]}]}]}`, service, number, 1780000000+startS, 1780000001+startS)
}

func summarize(file string) (trace.Summary, error) {
	summarizer := trace.NewSummarizer()
	err := ReadFile(strings.NewReader(file), func(row *trace.Row) error { summarizer.Add(row); return nil })
	return summarizer.Summary(trace.Origin{}), err
}

func TestAFileReadsTheSameInEveryForm(t *testing.T) {
	clean := exportOf(1, "vllm", 0)
	rewrite := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, file := range map[string]string{
		"clean":             clean,
		"a list":            "[\n" + clean + "\n]",
		"floats":            rewrite(`"kind":2`, `"kind":2.0`, `"code":0`, `"code":0.0`, `"12"`, `12.0`),
		"exponents":         rewrite(`"1780000000000000000"`, `1.78e+18`, `"1780000001000000000"`, `1.780000001e18`),
		"numbers as text":   rewrite(`"kind":2`, `"kind":"2"`, `0.7`, `"0.7"`),
		"nulls":             rewrite(`{"code":0}`, `null,"parentSpanId":null,"flags":null`),
		"names and a float": rewrite(`"kind":2`, `"kind":"SPAN_KIND_SERVER"`, `"code":0`, `"code":0.0`, "startTimeUnixNano", "start_time_unix_nano"),
	} {
		s, err := summarize(file)
		equal(t, name, []any{err, s.Rows, s.Wall(), s.PromptTokens, s.Report("").PhaseMs},
			[]any{nil, 1, "1s", trace.Number("12"), "map[decode_forward:700 prefill_forward:200 prefill_waiting:100]"})
	}
}

func TestAWrongValueIsNamedWithItsPlace(t *testing.T) {
	const span = "export 2: /resourceSpans/0/scopeSpans/0/spans/0"
	for _, test := range [][3]string{
		{`"kind":2`, `"kind":2.5`, span + "/kind must be a whole number or one of OTLP's names, and is 2.5"},
		{`"1780000000000000000"`, `"n/a"`, span + `/startTimeUnixNano must be a whole number of 0 or more, and is "n/a"`},
		{`"0000000000000002"`, `"u7u7u7u7u7s="`, span + `/spanId must be 16 hex digits, and is "u7u7u7u7u7s="`},
		{`0.7`, `"slow"`, span + `/attributes/4/value/doubleValue must be a number, and is "slow"`},
		{`{"code":0}`, `"ok"`, span + `/status must be an object, and is "ok"`},
		{`"llm_request"`, `7`, span + "/name must be text, and is 7"},
	} {
		_, err := summarize(exportOf(1, "vllm", 0) + strings.Replace(exportOf(2, "vllm", 0), test[0], test[1], 1))
		equal(t, test[1], err, test[2])
	}
}

func TestAFilesRequestsMayShareAnID(t *testing.T) {
	var alone, paired string
	for i := range 5 {
		alone += exportOf(1+i, "vllm", 20*i)
		paired = exportOf(10+i, "decode", 20*i+1) + paired + exportOf(1+i, "prefill", 20*i)
	}
	s := must(summarize(alone))
	equal(t, "alone", []any{s.Rows, s.Own.Max}, "[5 1s]")
	s = must(summarize(paired))
	equal(t, "in PD pairs", []any{s.Rows, s.Own.P50, s.Own.Max}, "[5 2s 2s]")
}
