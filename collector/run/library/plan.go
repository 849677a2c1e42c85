package library

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"servescope/collector/run"
	"servescope/collector/run/aiperf"
)

// Job is the files of one run.
type Job struct {
	Name  string
	Files []File

	formats []aiperf.Format
	sweep   string
	// siblings counts the other runs of the same Plan.
	siblings int
	// err is about a file that belongs to the run but cannot be read.
	err error
}

// Plan sorts files into runs by their content, folders and names. others are not AIPerf's: they
// may be traces, or logs to pass over. A file that only has AIPerf's name makes its Job fail, so
// that no run silently lacks a part.
func Plan(ctx context.Context, files []File) (jobs []Job, others []File) {
	var members []aiperf.Member
	var own []File
	var errs []error
	for _, file := range files {
		member, err := file.recognise(ctx)
		if err != nil {
			member = aiperf.Member{Path: file.Path, Format: aiperf.Format(strings.TrimSuffix(filepath.Base(file.Path), ".gz"))}
			if !slices.Contains([]aiperf.Format{aiperf.ServerJSON, aiperf.ServerCSV, aiperf.Records, aiperf.Statistics}, member.Format) {
				others = append(others, file)
				continue
			}
			if errors.Is(err, aiperf.ErrNotRun) {
				err = fmt.Errorf("line 1: it does not begin like AIPerf's %s", member.Format)
			}
			err = fmt.Errorf("%s: %w", file.Path, err)
		}
		members, own, errs = append(members, member), append(own, file), append(errs, err)
	}
	for _, group := range aiperf.Group(members) {
		var job Job
		for _, i := range group {
			job.Files, job.formats = append(job.Files, own[i]), append(job.formats, members[i].Format)
			job.err = errors.Join(job.err, errs[i])
		}
		jobs = append(jobs, job)
	}
	name(jobs)
	return jobs, others
}

// name calls each run after its folder, within the folder that all share, which is their sweep.
func name(jobs []Job) {
	if len(jobs) == 0 {
		return
	}
	places := make([]string, len(jobs))
	for i, job := range jobs {
		places[i] = job.place(jobs)
	}
	shared := filepath.Dir(places[0])
	for shared != filepath.Dir(shared) && slices.ContainsFunc(places, func(place string) bool { return !strings.HasPrefix(place, shared+"/") }) {
		shared = filepath.Dir(shared)
	}
	sweep := shared
	if !filepath.IsAbs(shared) {
		// An upload's folders say nothing about another upload's.
		sweep = filepath.Join(shared, "uploaded "+time.Now().Format("2006-01-02 15:04:05.000"))
	}
	for i := range jobs {
		jobs[i].siblings = len(jobs) - 1
		relative, _ := filepath.Rel(shared, places[i])
		jobs[i].Name, jobs[i].sweep = cmp.Or(strings.TrimSuffix(relative, "."), filepath.Base(jobs[i].Files[0].Path)), sweep
	}
}

// nameFor prefers what the benchmark says of itself to the usual name of a loose file.
func (j Job) nameFor(b run.Benchmark) string {
	if j.Name != filepath.Base(j.Files[0].Path) || aiperf.Tag(j.Name) != "" || b.Model == "" {
		return j.Name
	}
	return strings.TrimSuffix(fmt.Sprintf("%.150s, %s", b.Model, b.Load()), ", ")
}

// place is the run's folder, or its files' name there if the folder has several runs.
func (j Job) place(all []Job) string {
	first := j.Files[0].Path
	dir := filepath.Dir(first)
	shared := slices.ContainsFunc(all, func(other Job) bool {
		return &other.Files[0] != &j.Files[0] && filepath.Dir(other.Files[0].Path) == dir
	})
	switch {
	case shared || dir == ".":
		return filepath.Join(dir, cmp.Or(aiperf.Tag(first), filepath.Base(first)))
	case filepath.Base(dir) == "aiperf_artifacts": // as InferenceX lays out every run
		return filepath.Dir(dir)
	}
	return dir
}
