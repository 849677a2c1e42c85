package format

import (
	"io"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"servescope/collector/input"
	"servescope/collector/trace"
	"servescope/collector/trace/otlp"
	"servescope/collector/trace/proxytrace"
	"servescope/collector/trace/slime"
)

type addRow = func(*trace.Row) error

// Trace is a format of traces, of which each file is one.
type Trace struct {
	Name string
	// signature matches the beginning of the file, as UTF-8.
	signature *regexp.Regexp
	// Passes is how often Read goes through the file.
	Passes int
	Read   func(file *io.SectionReader, origin *trace.Origin, add addRow) error
}

const startsAsJSON = `(?s)^\s*(\[\s*)?\{.*`

var traces = []*Trace{
	{"slime dump", regexp.MustCompile(`(?s)^PK\x03\x04.*data\.pkl`), slime.DumpPasses,
		func(file *io.SectionReader, origin *trace.Origin, add addRow) error {
			return slime.ReadDump(file, file.Size(), input.MaxBytes, origin, add)
		}},
	{"slime cache", regexp.MustCompile(startsAsJSON + `"(cache_version|display_end_ts)"\s*:`), 1,
		func(file *io.SectionReader, origin *trace.Origin, add addRow) error {
			return slime.ReadCache(validText(file), origin, add)
		}},
	textFormat("OTLP JSON", startsAsJSON+`"resource(Spans|_spans)"\s*:`, otlp.ReadFile),
	textFormat("CacheRoute records", startsAsJSON+`"proxy_enqueue_ms"\s*:`, proxytrace.ReadJSON),
	textFormat("CacheRoute log", `\[Timing\] rid=|(\[Queue\] enqueue_prepare|\[Ready\] worker=\d+ failed|\[Proxy\] stream wrapper failed) rid=|\bproxy(\.queue)?:\[\w+\] `, proxytrace.ReadLines),
	textFormat("CacheRoute records", `event: ?cacheroute_meta|"proxy_enqueue_ms"\s*:|^\s*data: ?\{.*chat\.completion`, proxytrace.ReadLines),
}

func textFormat(name, signature string, read func(io.Reader, addRow) error) *Trace {
	return &Trace{name, regexp.MustCompile(signature), 1, func(file *io.SectionReader, _ *trace.Origin, add addRow) error {
		return read(validText(file), add)
	}}
}

// validText is files.Text, and also replaces bytes that are not UTF-8.
func validText(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
}
