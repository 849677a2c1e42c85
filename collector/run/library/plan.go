package library

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"servescope/collector/internal/bench"
	"servescope/collector/internal/files"
	"servescope/collector/internal/format"
	"servescope/collector/run"
	"servescope/collector/run/aiperf"
)

// File is something to import.
type File files.File

// Job is the files of one run.
type Job struct {
	Name  string
	Files []File

	tool *bench.Format
	// kinds says which of the tool's files each is.
	kinds []string
	sweep string
	// siblings counts the other runs of the same import.
	siblings int
	// level is set on one of several runs of a file. It adds the run's load to its name.
	level func(name string, b run.Benchmark) string
	// err says why one of the run's files cannot be read.
	err error
}

// plan sorts files into Jobs by their tools, folders and names. A file that may hold several runs is one
// Job until it is split.
func plan(found []format.File) (jobs []Job) {
	found = slices.Clone(found)
	slices.SortStableFunc(found, func(a, b format.File) int { return strings.Compare(a.Path, b.Path) })
	byTool := map[*bench.Format][]format.File{}
	for _, file := range found {
		byTool[file.Run] = append(byTool[file.Run], file)
	}
	for tool, own := range byTool {
		members := make([]aiperf.Member, len(own))
		for i, file := range own {
			members[i] = aiperf.Member{Path: file.Path, Format: aiperf.Format(file.Kind), BenchmarkID: file.BenchmarkID}
		}
		// No two files of one kind are grouped, so a tool with a single kind gets a Job for each file.
		for _, group := range aiperf.Group(members) {
			job := Job{tool: tool}
			for _, i := range group {
				job.Files, job.kinds = append(job.Files, File(own[i].File)), append(job.kinds, own[i].Kind)
				if own[i].Err != nil {
					job.err = errors.Join(job.err, fmt.Errorf("%s: %w", own[i].Path, own[i].Err))
				}
			}
			jobs = append(jobs, job)
		}
	}
	slices.SortFunc(jobs, func(a, b Job) int { return strings.Compare(a.Files[0].Path, b.Files[0].Path) })
	assignNames(jobs)
	return jobs
}

// assignNames sets each job's sweep to the folder that all jobs share, and its name to its path within that folder.
func assignNames(jobs []Job) {
	if len(jobs) == 0 {
		return
	}
	inFolder := map[string]int{}
	for _, job := range jobs {
		inFolder[filepath.Dir(job.Files[0].Path)]++
	}
	locations := make([]string, len(jobs))
	for i, job := range jobs {
		locations[i] = job.location(inFolder[filepath.Dir(job.Files[0].Path)] > 1)
	}
	shared := filepath.Dir(locations[0])
	for shared != filepath.Dir(shared) && slices.ContainsFunc(locations, func(location string) bool { return !strings.HasPrefix(location, shared+"/") }) {
		shared = filepath.Dir(shared)
	}
	sweep := sweepAt(shared)
	for i := range jobs {
		jobs[i].sweep, jobs[i].siblings = sweep, len(jobs)-1
		relative, _ := filepath.Rel(shared, locations[i])
		jobs[i].Name = cmp.Or(strings.TrimSuffix(relative, "."), filepath.Base(jobs[i].Files[0].Path))
	}
}

// sweepAt names the sweep of a folder or a file. The time keeps two uploads of the same name apart.
func sweepAt(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(path, "uploaded "+time.Now().Format("2006-01-02 15:04:05.000"))
}

// nameFor returns the job's name. If that is only a default file name, it returns the model and the load instead.
func (j Job) nameFor(b run.Benchmark) string {
	switch {
	case j.level != nil:
		return j.level(j.Name, b)
	case j.Name != filepath.Base(j.Files[0].Path) || aiperf.Tag(j.Name) != "" || b.Model == "":
		return j.Name
	}
	return strings.TrimSuffix(fmt.Sprintf("%.150s, %s", b.Model, b.Load()), ", ")
}

// location returns the run's folder, followed by its files' tag if that is needed to tell it from others.
func (j Job) location(sharesFolder bool) string {
	first := j.Files[0].Path
	dir := filepath.Dir(first)
	switch {
	case sharesFolder || dir == "." || j.tool.Split != nil: // people name such a file, and not its folder
		return filepath.Join(dir, cmp.Or(aiperf.Tag(first), filepath.Base(first)))
	case filepath.Base(dir) == "aiperf_artifacts": // as InferenceX lays out every run
		return filepath.Dir(dir)
	}
	return dir
}
