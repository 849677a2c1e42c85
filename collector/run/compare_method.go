package run

import (
	"cmp"
	"slices"
	"strings"
)

// SettingRow is one setting across runs.
type SettingRow struct {
	Name string `json:"name"`
	// Values has "" for a run that does not state it.
	Values []string `json:"values"`
	// Differs is true if two runs state different values, or if only some runs of one tool state it.
	Differs bool `json:"differs"`
}

// IsLoad reports whether the setting is a part of Info.Load.
func (s SettingRow) IsLoad() bool { return isLoad(s.Name) }

func isLoad(setting string) bool {
	return setting == "Concurrency" || strings.HasPrefix(setting, "Request rate")
}

// Load is Benchmark.Load, or "unlimited" for a run that states that it had no limit.
func (in Info) Load() string {
	if in.Benchmark.Load() == "" && slices.ContainsFunc(in.Parameters, func(p Parameter) bool { return isLoad(p.Name) }) {
		return "unlimited"
	}
	return in.Benchmark.Load()
}

// Setup returns the tool and its Parameters.
func (in Info) Setup() []Parameter {
	all := []Parameter{{"Tool", in.Benchmark.Tool.String()}}
	if in.IsSavedHistory() {
		all[0].Value = "live history"
	}
	if all = append(all, in.Parameters...); len(in.Parameters) == 0 { // it was stored before runs had them
		all = append(all, Parameter{"Model", in.Benchmark.Model})
	}
	return slices.DeleteFunc(all, func(p Parameter) bool { return p.Value == "" })
}

func compareSettings(runs []Info) []SettingRow {
	rows, places := []SettingRow{}, map[string]int{}
	for i, in := range runs {
		for _, p := range in.Setup() {
			if _, ok := places[p.Name]; !ok {
				places[p.Name], rows = len(rows), append(rows, SettingRow{Name: p.Name, Values: make([]string, len(runs))})
			}
			rows[places[p.Name]].Values[i] = p.Value
		}
	}
	for r, row := range rows {
		stated := slices.IndexFunc(row.Values, func(v string) bool { return v != "" })
		for i, value := range row.Values {
			// Another tool may have the same setting without writing it down.
			if value != row.Values[stated] && (value != "" || runs[i].Benchmark.Tool.Name == runs[stated].Benchmark.Tool.Name) {
				rows[r].Differs = true
			}
		}
	}
	return rows
}

// Disagreement is something that the runs do not measure alike.
type Disagreement struct {
	// Figures names the Metrics that depend on it.
	Figures []string `json:"figures"`
	Text    string   `json:"text"`
}

// terms are what a tool defines, each with the starts of the names of the Metrics that depend on it.
var terms = []struct {
	subject string
	figures []string
	define  func(Info) string
}{
	{"TTFT", []string{"ttft_"}, func(in Info) string { return in.Benchmark.Definitions.TTFT }},
	{"TPOT", []string{"tpot_", "interactivity"}, func(in Info) string {
		return fromServer(in.Summary.Client.TPOT.P90.IsKnown(), in.Summary.Server.TPOT.P90.IsKnown(), "estimated from the engines' histograms", in.Benchmark.Definitions.TPOT)
	}},
	{"ITL", []string{"itl_"}, func(in Info) string { return in.Benchmark.Definitions.ITL }},
	{"E2E", []string{"e2e_"}, func(in Info) string { return in.Benchmark.Definitions.E2E }},
	{"The count of input tokens", []string{"input_", "isl_"}, func(in Info) string {
		return fromServer(in.Summary.Client.InputTokens.IsKnown(), in.Summary.Server.PromptTokens.IsKnown(), "counted by the engines", in.Benchmark.Definitions.InputTokens)
	}},
	{"The count of output tokens", []string{"output_", "osl_"}, func(in Info) string {
		return fromServer(in.Summary.Client.OutputTokens.IsKnown(), in.Summary.Server.OutputTokens.IsKnown(), "counted by the engines", in.Benchmark.Definitions.OutputTokens)
	}},
	{"The duration", []string{"requests_per_s", "input_", "output_"}, func(in Info) string { return in.Benchmark.Definitions.Duration }},
	{"A percentile", []string{"ttft_p", "tpot_p", "itl_p", "e2e_p"}, func(in Info) string { return in.Benchmark.Definitions.Percentiles }},
}

// fromServer picks the definition of a figure that the server gives where the client does not.
func fromServer(clientHas, serverHas bool, server, client string) string {
	if !clientHas && serverHas {
		return server
	}
	return client
}

// disagreements lists the terms that differ between runs whose figures are set against each other.
func (c *Comparison) disagreements() []Disagreement {
	all := []Disagreement{}
	for _, term := range terms {
		var d Disagreement
		for _, row := range c.Rows {
			compared := slices.ContainsFunc(row.Differences, func(d *Difference) bool { return d != nil })
			if compared && slices.ContainsFunc(term.figures, func(start string) bool { return strings.HasPrefix(row.Name, start) }) {
				d.Figures = append(d.Figures, row.Name)
			}
		}
		groups := groupNames(c.toolsOrLabels(term.define), func(i int) string { return term.define(c.Runs[i]) })
		if len(groups) < 2 || d.Figures == nil {
			continue
		}
		var clauses []string
		for _, group := range groups {
			clauses = append(clauses, "in "+group.String()+", "+strings.TrimSuffix(group.key, "."))
		}
		d.Text = term.subject + " differs: " + strings.Join(clauses, "; ") + "."
		all = append(all, d)
	}
	return all
}

// toolsOrLabels names each run by its tool, unless the runs of that tool differ among themselves.
func (c *Comparison) toolsOrLabels(define func(Info) string) []string {
	names := slices.Clone(c.Labels)
	for i, in := range c.Runs {
		tool := in.Benchmark.Tool.Name
		if !slices.ContainsFunc(c.Runs, func(other Info) bool { return other.Benchmark.Tool.Name == tool && define(other) != define(in) }) {
			names[i] = cmp.Or(tool, names[i])
		}
	}
	return names
}

// Footnotes returns the numbers, from 1, of the Disagreements that a Metric depends on.
func (c *Comparison) Footnotes(metric string) (numbers []int) {
	for i, d := range c.Disagreements {
		if slices.Contains(d.Figures, metric) {
			numbers = append(numbers, i+1)
		}
	}
	return numbers
}
