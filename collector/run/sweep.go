package run

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"servescope/collector/fleet"
)

// Sweep is the runs that were imported from one folder, ordered by rising load. It is never empty.
type Sweep []Info

// Title returns the folder's name, or the run's name if there is only one.
func (s Sweep) Title() string {
	if len(s) == 1 {
		return s[0].Name
	}
	return s[0].folder()
}

func (in Info) folder() string {
	// An upload's Sweep is the uploaded folder's path, with the upload time as its last element.
	if folder, upload := path.Split(in.Sweep); !path.IsAbs(folder) {
		return cmp.Or(path.Clean("/" + folder)[1:], upload)
	}
	return path.Base(in.Sweep)
}

// Sweeps groups runs, in the order of each group's first.
func Sweeps(all []Info) []Sweep {
	sweeps := groupRuns(all, func(in Info) string { return cmp.Or(in.Sweep, in.ID) })
	for _, sweep := range sweeps {
		slices.SortFunc(sweep, func(a, b Info) int {
			return cmp.Or(CompareLoads(a.Benchmark, b.Benchmark), fleet.CompareRanks(a.Name, b.Name))
		})
	}
	return sweeps
}

// CompareLoads orders by concurrency, and then by request rate. No limit is the highest load.
func CompareLoads(a, b Benchmark) int {
	compare := func(a, b fleet.Reading) int {
		x, _ := a.Or(fleet.Known(math.MaxFloat64)).Get()
		y, _ := b.Or(fleet.Known(math.MaxFloat64)).Get()
		return cmp.Compare(x, y)
	}
	return cmp.Or(compare(a.Concurrency, b.Concurrency), compare(a.RequestRate, b.RequestRate))
}

// Configurations splits a Sweep by tool, model and prompts. If two runs have the same load, it also splits by their names
// without the load, which separates tp4_c8 from tp8_c8.
func (s Sweep) Configurations() (all []Sweep) {
	for _, runs := range groupRuns(s, Info.workload) {
		loads := groupRuns(runs, func(in Info) string { return in.Benchmark.Load() })
		if len(loads) == len(runs) || len(loads) == 1 && runs[0].load() == 0 {
			all = append(all, runs)
			continue
		}
		all = append(all, groupRuns(runs, func(in Info) string {
			load := fmt.Sprint(in.load())
			if i := strings.LastIndex(in.Name, load); i >= 0 {
				return in.Name[:i] + in.Name[i+len(load):]
			}
			return path.Dir(in.Name)
		})...)
	}
	return all
}

func (in Info) workload() string {
	prompts := slices.DeleteFunc(slices.Clone(in.Parameters), func(p Parameter) bool {
		return p.Name != "Dataset" && !strings.HasSuffix(p.Name, "length (tokens)")
	})
	return fmt.Sprintf("%q %q %q", in.Benchmark.Tool.Name, in.Benchmark.Model, prompts)
}

// load returns the concurrency, else the request rate, else 0.
func (in Info) load() float64 {
	v, _ := in.Benchmark.Concurrency.Or(in.Benchmark.RequestRate).Get()
	return v
}

func groupRuns(all []Info, key func(Info) string) (groups []Sweep) {
	indexes := map[string]int{}
	for _, in := range all {
		index, ok := indexes[key(in)]
		if !ok {
			index, groups = len(groups), append(groups, nil)
			indexes[key(in)] = index
		}
		groups[index] = append(groups[index], in)
	}
	return groups
}

// Siblings returns the Sweep of one run.
func Siblings(of Info, all []Info) Sweep {
	others := slices.DeleteFunc(slices.Clone(all), func(in Info) bool { return in.ID == of.ID })
	return Sweeps(slices.Insert(others, 0, of))[0]
}

// Labels names runs so that no two are alike: by name, then with the folder, then with the id.
func Labels(runs []Info) []string {
	labels := make([]string, len(runs))
	for i, in := range runs {
		labels[i] = in.Name
	}
	for _, longer := range []func(Info) string{
		func(in Info) string { return strings.TrimPrefix(in.folder()+"/"+in.Name, "/") },
		func(in Info) string { return fmt.Sprintf("%s (%.6s)", in.Name, in.ID) },
	} {
		owners, shared := map[string]string{}, map[string]bool{}
		for i, label := range labels {
			owners[label] = cmp.Or(owners[label], runs[i].ID)
			shared[label] = shared[label] || owners[label] != runs[i].ID
		}
		for i, in := range runs {
			if shared[labels[i]] {
				labels[i] = longer(in)
			}
		}
	}
	return labels
}
