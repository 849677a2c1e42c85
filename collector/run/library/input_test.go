package library

import (
	"encoding/json"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"servescope/collector/run/aiperf/aiperftest"
)

var clean = tree{serverJSON: aiperftest.Export("b-1", aiperftest.VLLM("a:1", 0, 1)), serverCSV: table, records: threeRecords, statistics: aiperftest.Statistics("b-1", 1)}

func summaryOf(t *testing.T, content string) string {
	t.Helper()
	_, r := load(t, tree{"download": content}.write(t))
	return string(must(json.Marshal(r.Summary))) + strings.Join(r.Warnings, "")
}

func eachLine(content string, change func(string) string) string {
	lines := strings.Split(content, "\n")
	for i, line := range lines {
		lines[i] = change(line)
	}
	return strings.Join(lines, "\n")
}

func TestResavedFilesGiveTheSameRun(t *testing.T) {
	anyFile := map[string]func(string) string{
		"gzip":             gzipped,
		"CRLF":             strings.NewReplacer("\n", "\r\n").Replace,
		"blank lines":      func(s string) string { return "\n" + strings.ReplaceAll(s, "\n", "\n \n") },
		"byte-order mark":  func(s string) string { return "\ufeff" + s },
		"no final newline": strings.TrimSpace,
		"UTF-16": func(s string) string {
			return must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s))
		},
	}
	semicolons := strings.NewReplacer(",", ";").Replace
	particular := map[string]map[string]func(string) string{
		serverCSV: {
			"tabs":       strings.NewReplacer(",", "\t").Replace,
			"semicolons": semicolons,
			"CR":         strings.NewReplacer("\n", "\r").Replace,
			"a column of notes": func(s string) string {
				return regexp.MustCompile(`(?m)^(\w.*)$`).ReplaceAllStringFunc(s, func(line string) string {
					if strings.Contains(line, "Metric,") {
						return "Notes," + line
					}
					return "," + line
				})
			},
			"padded": func(s string) string { return eachLine(s, func(line string) string { return line + ",,," }) },
			"decimal commas": func(s string) string {
				return regexp.MustCompile(`\.(\d{2,4})\b`).ReplaceAllString(semicolons(s), ",$1")
			},
			"thousands": strings.NewReplacer("1234567.0000", `"1,234,567"`, "4500.0000", `"4,500"`, "64000", `"64,000"`).Replace,
			"columns reversed": func(s string) string {
				return eachLine(s, func(line string) string {
					cells := strings.Split(line, ",")
					slices.Reverse(cells)
					return strings.Join(cells, ",")
				})
			},
		},
		records: {
			"lines reversed": func(s string) string {
				lines := strings.Split(s, "\n")
				slices.Reverse(lines)
				return strings.Join(lines, "\n")
			},
			"a list":  func(s string) string { return "[" + strings.ReplaceAll(strings.TrimSpace(s), "\n", ",\n") + "]" },
			"seconds": strings.NewReplacer(`"value":20,"unit":"ms"`, `"unit":"s","value":0.02`).Replace,
			"NaN":     strings.NewReplacer(`[1,2]`, `[NaN,-Infinity]`).Replace,
		},
		serverJSON: {"escaped keys": strings.NewReplacer(`"+Inf"`, `"\u002bInf"`).Replace},
	}
	particular["summary.csv"] = particular[serverCSV]
	files := tree{"vllm": with(vllmSummary, servingDetails), "sglang": sglangLine, "guidellm": guideReport, "genai-perf": genaiJSON,
		"summary.csv": summaryCSV, scrapes: strings.Join(steadyScrapes(), "")}
	maps.Copy(files, clean)
	for name, content := range files {
		want := summaryOf(t, content)
		for _, changes := range []map[string]func(string) string{anyFile, particular[name]} {
			for change, apply := range changes {
				t.Run(name+"/"+change, func(t *testing.T) {
					if got := summaryOf(t, apply(content)); got != want {
						t.Errorf("got  %s\nwant %s", got, want)
					}
				})
			}
		}
	}
}

func TestALastLineCutOff(t *testing.T) {
	packed := gzipped(threeRecords)
	for name, c := range map[string]struct {
		content, warning string
		requests         float64
	}{
		"plain":      {threeRecords[:len(threeRecords)-40], "line 3 is cut off", 2},
		"gzip's end": {packed[:len(packed)-6], "line 4 is cut off", 3},
	} {
		_, r := load(t, tree{records: c.content}.write(t))
		equal(t, name, r.Summary.Client.Requests, c.requests)
		if len(r.Warnings) != 1 || !strings.HasPrefix(r.Warnings[0], records+": "+c.warning) {
			t.Errorf("%s: warnings = %q", name, r.Warnings)
		}
	}
	_, r := load(t, tree{serverCSV: table[:strings.Index(table, "4500.0")+2]}.write(t))
	equal(t, "the rows before", r.Summary.Server.PromptTokens, 1_234_567)
	missing(t, "the half row", r.Summary.Server.OutputTokens)
	if len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], "line 8 is cut off") {
		t.Errorf("warnings = %q", r.Warnings)
	}
}

func TestUnreadableFilesAreNamedAndLeaveNothing(t *testing.T) {
	slice := func(fields string) string {
		return "{\"metrics\":{\"vllm:prompt_tokens\":{\"series\":[\n{\"endpoint_url\":\"a:1\",\"timeslices\":[\n" + fields + "]}]}}}"
	}
	for _, c := range []struct{ file, content, want string }{
		{records, aiperftest.Record("profiling", 0, 1) + "oops\n" + threeRecords, "line 2: its JSON is broken"},
		{records, threeRecords + `{"metadata":` + "\n" + threeRecords, "line 4: it stops in the middle"},
		{records, threeRecords + `{"metrics":{}}`, "line 4: the record has no metadata.request_start_ns"},
		{records, strings.Replace(threeRecords, ":200,", `:"slow",`, 1), `line 2: /metrics/time_to_first_token/value: "slow" is not a number`},
		{records, threeRecords + aiperftest.Record("cooldown", 0, 1), `line 4: the phase "cooldown"`},
		{records, threeRecords + `{"x":` + strings.Repeat("[", 300), "line 4: its JSON is nested deeper than the limit of 200"},
		{records, "", "it is empty"},
		{statistics, "<html>", "line 1: it does not begin like"},
		{statistics, strings.Replace(clean[statistics], `"error_summary":`, `"error_summary"`, 1), "line 3: its JSON is broken"},
		{serverJSON, slice(`{"start_ns":1,"end_ns":2,"total":"many"}`), `line 3: "many" is not a number`},
		{serverJSON, slice(`{"total":1}`), "line 3: a time slice needs start_ns"},
		{serverJSON, slice(`{"start_ns":1,"end_ns":2,"total":1},{"start_ns":2,"end_ns":9e18,"total":1}`), "is not a time"},
		{serverJSON, strings.TrimSuffix(slice(""), "]}]}}}"), "line 3: it is cut off"},
		{serverCSV, strings.Replace(table, "1234567.0000", "1.23E+06", 1), "line 7: total of vllm:prompt_tokens: a spreadsheet has rounded"},
		{serverCSV, strings.Replace(table, "0.1250", "high", 1), `line 4: avg of vllm:kv_cache_usage_perc: "high" is not a number`},
		{serverCSV, strings.Replace(table, "0.1250", "0,1250", 1), "line 4: it has 9 cells where its header has 8"},
		{serverCSV, "Endpoint;Type;Metric;total\nh:1;counter;vllm:prompt_tokens;1.234\n", `line 2: total of vllm:prompt_tokens: "1.234" may have a decimal mark`},
	} {
		dir, files := t.TempDir(), tree{records: threeRecords, statistics: clean[statistics]}
		files[c.file] = c.content
		l := newLibrary(t, dir)
		_, err := importPath(t, l, files.write(t))
		if err == nil || !strings.Contains(err.Error(), c.file+": ") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v\nwant %s: %s", err, c.file, c.want)
		}
		if left := must(filepath.Glob(dir + "/import-*")); len(left)+len(must(l.List(t.Context()))) > 0 {
			t.Errorf("%s left %v", c.want, left)
		}
	}
}

func TestLimitsAreRefused(t *testing.T) {
	l, dir := newLibrary(t, t.TempDir()), tree{records: threeRecords}.write(t)
	check(t, os.Truncate(filepath.Join(dir, records), 8<<30+1))
	if _, err := importPath(t, l, dir); err == nil || !strings.Contains(err.Error(), "limit of 8 GiB") {
		t.Errorf("a large file gave %v", err)
	}
	check(t, os.Truncate(filepath.Join(dir, records), 65<<20))
	if _, err := importPath(t, l, dir); err == nil || !strings.Contains(err.Error(), "line 4: it is longer than the limit of 64 MiB") {
		t.Errorf("a long line gave %v", err)
	}
	years := slices.Concat(aiperftest.VLLM("a:1", 0, 1), aiperftest.VLLM("b:1", 1e17, 1))
	if _, err := importPath(t, l, tree{serverJSON: aiperftest.Export("b-1", years)}.write(t)); err == nil || !strings.Contains(err.Error(), "over the limit") {
		t.Errorf("slices that are years apart gave %v", err)
	}
}

func TestDamagedFilesImportOrFailByName(t *testing.T) {
	check(t, flag.Set("rapid.seed", "1"))
	check(t, flag.Set("rapid.checks", "150"))
	l := newLibrary(t, t.TempDir())
	rapid.Check(t, func(r *rapid.T) {
		name := rapid.SampledFrom([]string{serverJSON, serverCSV, records, statistics}).Draw(r, "file")
		content := clean[name]
		from := rapid.IntRange(0, len(content)).Draw(r, "from")
		to := min(len(content), from+rapid.SampledFrom([]int{0, 1, 7, 1 << 20}).Draw(r, "length"))
		patch := rapid.SampledFrom([]string{"", "9", "-", ",", `"`, "\n", "e99", "null", "\xff"}).Draw(r, "patch")
		results, err := importPath(t, l, tree{name: content[:from] + patch + content[to:]}.write(t))
		if err != nil && !strings.Contains(err.Error(), name) || err == nil && len(results) != 1 {
			r.Fatalf("%d runs, and the error %v", len(results), err)
		}
	})
}
