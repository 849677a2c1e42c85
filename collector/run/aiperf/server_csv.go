package aiperf

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"servescope/collector/engine"
	"servescope/collector/fleet"
	"servescope/collector/internal/bench"
	"servescope/collector/run"
)

// builtinColumn matches the columns that AIPerf defines. Any other column is a label.
var builtinColumn = regexp.MustCompile(`^(endpoint|type|metric|unit|description|key|value|buckets|avg|min|max|std|total|count|sum|` +
	`(count_|sum_)?rate(_avg|_min|_max|_std)?|p\d+(_estimate)?)$`)

// header is the header row of one of the file's tables: gauges, counters, histograms or info.
type header struct {
	width           int
	builtin, labels map[string]int
}

// parseHeader returns nil if the row is not a header.
func parseHeader(cells []string) *header {
	named := func(name string) bool {
		return slices.ContainsFunc(cells, func(cell string) bool { return strings.EqualFold(cell, name) })
	}
	if !named("endpoint") || !named("metric") {
		return nil
	}
	h := &header{builtin: map[string]int{}, labels: map[string]int{}}
	for i, cell := range cells {
		if cell == "" {
			continue
		}
		h.width = i + 1
		name := strings.ToLower(cell)
		// A label can be called "endpoint" or "type", beside the capitalised column.
		if other, taken := h.builtin[name]; !builtinColumn.MatchString(name) || taken && cell == name {
			h.labels[name] = i
		} else if h.builtin[name] = i; taken {
			h.labels[name] = other
		}
	}
	return h
}

type row struct {
	*header
	line  int
	cells []string
}

func (r row) cell(column string) string {
	if i, ok := r.builtin[column]; ok {
		return r.cells[i]
	}
	return ""
}

func (f *Files) readServerCSV(content io.Reader) (warning string, err error) {
	all, err := bench.ReadCSV(content)
	if err != nil {
		return "", err
	}
	if match := benchmarkID.FindSubmatch(all); match != nil && string(match[1]) != "None" {
		f.id = cmp.Or(f.id, bench.Text(match[1]))
	}
	rows, warning, err := readRows(all)
	if err != nil {
		return "", err
	}
	mark, into := detectDecimalMark(rows), &f.serverCSV[run.Profiling]
	infos := map[[2]string]*series{}
	for _, r := range rows {
		if !engine.Reads(r.cell("metric")) {
			continue
		}
		s := &series{family: r.cell("metric"), endpoint: r.cell("endpoint"), labels: map[string]string{}}
		if key := r.cell("key"); key != "" {
			// An info series has a row for each label. A label that repeats begins the next engine's series.
			name := [2]string{s.endpoint, s.family}
			if last := infos[name]; last == nil || last.labels[key] != "" {
				infos[name], *into = s, append(*into, s)
			}
			infos[name].labels[key] = mark.Label(r.cell("value"))
			continue
		}
		if err := r.fill(s, mark); err != nil {
			return "", bench.AtLine(r.line, err)
		}
		*into = append(*into, s)
	}
	return warning, nil
}

// readRows returns the rows of all the tables.
func readRows(file []byte) (rows []row, warning string, err error) {
	all, err := bench.Rows(file, csvHeader)
	var current *header
	for _, r := range all {
		switch h := parseHeader(r.Cells); {
		case h != nil:
			current = h
		case current == nil:
		case r.Unfinished && (len(r.Cells) < current.width || lacksLastBucket(row{current, r.Line, r.Cells})):
			return rows, r.CutOff(), nil
		default:
			if err := r.CheckWidth(current.width); err != nil {
				return nil, "", err
			}
			rows = append(rows, row{current, r.Line, r.Cells})
		}
	}
	return rows, "", err
}

func detectDecimalMark(rows []row) bench.DecimalMark {
	var votes bench.MarkVotes
	for _, r := range rows {
		for column, i := range r.builtin {
			// The "value" column holds info labels, such as versions, which are not numbers.
			if column != "value" {
				votes.Add(r.cells[i])
			}
		}
	}
	return votes.Mark()
}

func lacksLastBucket(r row) bool {
	return r.cell("buckets") != "" && !strings.Contains(r.cell("buckets"), "+Inf=")
}

func (r row) fill(s *series, mark bench.DecimalMark) (err error) {
	for label, i := range r.labels {
		s.labels[label] = mark.Label(r.cells[i])
	}
	figure := func(column string) fleet.Reading {
		value, cause := mark.Parse(r.cell(column))
		if _, ok := r.builtin[column]; !ok && !strings.HasSuffix(column, "rate") {
			cause = errors.New("its table has no such column")
		}
		if cause != nil && err == nil {
			err = fmt.Errorf("%s of %s: %w", column, s.family, cause)
		}
		return value
	}
	switch kind := strings.ToLower(r.cell("type")); kind {
	case "gauge", "unknown":
		s.overall = figure("avg")
	case "counter":
		s.metricType, s.overall = counter, figure("total")
		s.seconds = s.overall.Over(figure("rate"))
	case "histogram":
		stats := aggregates{count: figure("count"), sum: figure("sum")}
		bounds, cause := parseBounds(r.cell("buckets"))
		s.metricType, s.overall, s.overallBuckets = histogram, stats.value(), appendBuckets(nil, bounds, stats.count)
		s.seconds, err = s.overall.Over(figure("sum_rate")), cmp.Or(err, cause)
	default:
		return fmt.Errorf("the type %.40q is not gauge, counter or histogram", kind)
	}
	return err
}

// parseBounds reads "0.5=3;+Inf=4".
func parseBounds(cell string) ([]bound, error) {
	var bounds []bound
	for pair := range strings.FieldsFuncSeq(cell, func(r rune) bool { return r == ';' }) {
		le, count, _ := strings.Cut(pair, "=")
		var b bound
		var leErr, countErr error
		b.le, leErr = strconv.ParseFloat(le, 64)
		b.count, countErr = strconv.ParseFloat(count, 64)
		if leErr != nil || countErr != nil || math.IsNaN(b.le) || !bench.NonNegative(b.count).IsKnown() {
			return nil, fmt.Errorf("the bucket %.40q is not bound=count", pair)
		}
		if bounds = append(bounds, b); len(bounds) > maxBounds {
			return nil, errManyBounds
		}
	}
	return bounds, nil
}
