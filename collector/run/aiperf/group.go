package aiperf

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Member is a recognised file.
type Member struct {
	Path   string
	Format Format
	// BenchmarkID is empty if the file does not show one.
	BenchmarkID string
}

var defaultName = regexp.MustCompile(`(?i)server_metrics_export|profile_export(_aiperf|_genai_perf)?|_(aiperf|genai_perf)\b|(\.(jsonl?|csv))?(\.gz)?$`)

// Tag returns a file's name without the default names of AIPerf and genai-perf: "c8" for c8_profile_export.jsonl.
func Tag(path string) string {
	return strings.Trim(defaultName.ReplaceAllString(filepath.Base(path), ""), " ._-")
}

// Group sorts files into runs, and returns each run's indexes into files. A folder is one run unless it has
// two files of one Format, or two benchmark ids. It is then split by id if every file has one, or else by
// Tag and then by id. A file that is still ambiguous becomes a run of its own. Files that only repeat
// others are in no run.
func Group(files []Member) [][]int {
	all := withoutRepeats(files)
	groups := split(all, func(i int) string { return filepath.Dir(files[i].Path) })
	id := func(i int) string { return files[i].BenchmarkID }
	for _, key := range []func(int) string{
		func(i int) string { return "tag " + Tag(files[i].Path) },
		id,
		func(int) string { return "" },
	} {
		var finer [][]int
		for _, group := range groups {
			switch byID := split(group, id); {
			case isOneRun(files, group):
				finer = append(finer, group)
			case len(byID) > 1 && !slices.ContainsFunc(group, func(i int) bool { return id(i) == "" }):
				finer = append(finer, byID...)
			default:
				finer = append(finer, split(group, key)...)
			}
		}
		groups = finer
	}
	return groups
}

// withoutRepeats leaves out x.gz if x is there too, as after "gunzip -k". It also leaves out the folders
// phases/NAME of a run, whose own files cover every phase.
func withoutRepeats(files []Member) (kept []int) {
	paths, folders := map[string]bool{}, map[string]bool{}
	for _, file := range files {
		paths[file.Path], folders[filepath.Dir(file.Path)] = true, true
	}
	for i, file := range files {
		plain, packed := strings.CutSuffix(file.Path, ".gz")
		above := filepath.Dir(filepath.Dir(file.Path))
		if isPhase := filepath.Base(above) == "phases" && folders[filepath.Dir(above)]; !isPhase && (!packed || !paths[plain]) {
			kept = append(kept, i)
		}
	}
	return kept
}

// split groups by key. An index without a key stays alone.
func split(indexes []int, key func(int) string) [][]int {
	var groups [][]int
	groupOf := map[string]int{}
	for _, i := range indexes {
		group, ok := groupOf[key(i)]
		if !ok || key(i) == "" {
			group, groups = len(groups), append(groups, nil)
			groupOf[key(i)] = group
		}
		groups[group] = append(groups[group], i)
	}
	return groups
}

func isOneRun(files []Member, group []int) bool {
	formats, ids := map[Format]bool{}, map[string]bool{}
	for _, i := range group {
		formats[files[i].Format], ids[files[i].BenchmarkID] = true, true
	}
	delete(ids, "")
	return len(formats) == len(group) && len(ids) <= 1
}
