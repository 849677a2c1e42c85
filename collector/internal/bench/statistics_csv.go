package bench

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

var (
	statisticsHeader = regexp.MustCompile(`(?im)^(.*[,;\t])?[" ]*metric[" ]*([,;\t].*)?$`)
	statisticsRow    = regexp.MustCompile(`(?i)request\s+(count|latency)`)
	nameAndUnit      = regexp.MustCompile(`^(.*?)\s*(?:\(([^()]*)\))?$`)
)

// IsStatisticsCSV reports whether a file begins as the CSV of Statistics does.
func IsStatisticsCSV(head []byte) bool {
	head = head[:min(len(head), 16<<10)]
	if !statisticsRow.Match(head) {
		return false
	}
	header := strings.ToLower(string(statisticsHeader.Find(WithNewlines(head))))
	return isOwnTable(strings.FieldsFunc(header, func(r rune) bool { return strings.ContainsRune(",;\t\" ", r) }))
}

// isOwnTable tells the client's tables from those of GPUs, servers and time slices, which also have a "metric".
func isOwnTable(columns []string) bool {
	has := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(columns, name) })
	}
	return has("avg", "value", "p50") && !has("endpoint", "gpu", "timeslice", "stat")
}

// statisticCell is a number of the CSV, before its decimal mark is known.
type statisticCell struct {
	line              int
	tag, column, text string
	unit              Unit
}

// ReadStatisticsCSV reads a table of distributions and one of single values. It skips those of GPUs.
func ReadStatisticsCSV(text io.Reader) (_ Statistics, warning string, err error) {
	table, err := ReadCSV(text)
	if err != nil {
		return nil, "", err
	}
	rows, err := Rows(table, statisticsHeader)
	if err != nil {
		return nil, "", err
	}
	cells, warning, err := statisticCells(rows)
	if err != nil {
		return nil, "", err
	}
	var votes MarkVotes
	for _, cell := range cells {
		votes.Add(cell.text)
	}
	all := Statistics{}
	for _, cell := range cells {
		statistic := all[cell.tag]
		into := map[string]*Number{
			"avg": &statistic.Avg, "value": &statistic.Avg, "count": &statistic.Count,
			"p50": &statistic.P50, "p75": &statistic.P75, "p90": &statistic.P90, "p95": &statistic.P95, "p99": &statistic.P99,
		}[cell.column]
		if into == nil || strings.EqualFold(cell.text, "N/A") {
			continue
		}
		if into.Reading, err = votes.Mark().Parse(cell.text); err != nil {
			return nil, "", AtLine(cell.line, fmt.Errorf("%s of %s: %w", cell.column, cell.tag, err))
		}
		statistic.Unit = cell.unit
		all[cell.tag] = statistic
	}
	return all, warning, nil
}

func statisticCells(rows []Row) (cells []statisticCell, warning string, err error) {
	var columns []string
	for _, row := range rows {
		if slices.ContainsFunc(row.Cells, func(cell string) bool { return strings.EqualFold(cell, "metric") }) {
			joined := strings.TrimRight(strings.ToLower(strings.Join(row.Cells, ",")), ",")
			if columns = strings.Split(joined, ","); !isOwnTable(columns) {
				columns = nil
			}
			continue
		}
		at := slices.Index(columns, "metric")
		if at < 0 || at >= len(row.Cells) {
			continue
		}
		name := nameAndUnit.FindStringSubmatch(strings.Join(strings.Fields(row.Cells[at]), " "))
		tag := tagOf(name[1])
		if row.Unfinished && len(row.Cells) < len(columns) {
			return cells, row.CutOff(), nil
		} else if tag == "" {
			continue
		} else if err := row.CheckWidth(len(columns)); err != nil {
			return nil, "", err
		}
		for i, column := range columns {
			cells = append(cells, statisticCell{row.Line, tag, column, row.Cells[i], Unit(strings.ToLower(name[2]))})
		}
	}
	return cells, "", nil
}
