package library

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"servescope/collector/archive"
	"servescope/collector/run"
	"servescope/collector/run/aiperf/aiperftest"
	"servescope/collector/run/internal/derivation"
)

func TestGrouping(t *testing.T) {
	s1, s2 := aiperftest.Statistics("b-1", 1), aiperftest.Statistics("b-2", 2)
	for want, files := range map[string]tree{
		"a:2 b:1":   {"a/" + records: threeRecords, "a/" + statistics: s1, "b/" + statistics: s2, "b/notes.txt": "x", ".trash/" + records: threeRecords},
		"c1:1 c2:1": {"c1/aiperf_artifacts/" + statistics: s1, "c2/aiperf_artifacts/" + statistics: s2},
		"x:2 y:1":   {"x_" + records: threeRecords, "x_" + statistics: s1, "y_" + statistics: s2},
		"p:2 r:1":   {"p.json": s1, "q.csv": table, "r.json": s2},
		"twins:1":   {"twins/" + records: threeRecords, "twins/" + records + ".gz": gzipped(threeRecords)},
	} {
		jobs, _ := Plan(t.Context(), must(Find(files.write(t))))
		var got []string
		for _, job := range jobs {
			got = append(got, fmt.Sprint(job.Name, ":", len(job.Files)))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

type uploaded struct{ *strings.Reader }

func (uploaded) Close() error { return nil }

func upload(name, content string) File {
	return File{name, int64(len(content)), func() (multipart.File, error) { return uploaded{strings.NewReader(content)}, nil }}
}

func TestUploadReportsProgressAndLeavesOtherFiles(t *testing.T) {
	jobs, others := Plan(t.Context(), []File{upload(records, strings.Repeat(threeRecords, 1000)), upload(serverCSV, table), upload("trace.json", `{"resourceSpans":[]}`)})
	if len(jobs) != 1 || len(others) != 1 {
		t.Fatalf("%d runs and %d other files", len(jobs), len(others))
	}
	var steps []float64
	result := must(newLibrary(t, t.TempDir()).Import(t.Context(), jobs[0], func(done float64) { steps = append(steps, done) }))
	equal(t, "requests", result.Summary.Client.Requests, 3000)
	if len(steps) < 3 || !slices.IsSorted(steps) || steps[len(steps)-1] != 1 {
		t.Errorf("progress = %v", steps)
	}
}

func TestASweepIsOrderedAndCompared(t *testing.T) {
	l := newLibrary(t, t.TempDir())
	dir := tree{"c16/" + statistics: aiperftest.Statistics("a", 16), "c2/" + statistics: aiperftest.Statistics("b", 2)}.write(t)
	first := must(importPath(t, l, dir))[0]
	importOne(t, l, tree{records: threeRecords}.write(t))
	siblings := run.Siblings(first.Info, must(l.List(t.Context())))
	if len(siblings) != 2 || siblings[0].Name != "c2" {
		t.Fatalf("siblings = %v", siblings)
	}
	rows := run.Compare(siblings)
	output := rows[slices.IndexFunc(rows, func(r run.Row) bool { return r.Title == "Output throughput" })]
	equal(t, "first", output.Values[0], 200)
	equal(t, "change", output.Changes[1], 7)
	equal(t, "interactivity", siblings[0].Summary.Interactivity(), 40)
	if slices.ContainsFunc(rows, func(r run.Row) bool { return r.Title == "Engines" }) {
		t.Error("a figure that no run has got a row")
	}
}

func TestImportingAgain(t *testing.T) {
	dir := t.TempDir()
	l := newLibrary(t, dir)
	first := importOne(t, l, tree{records: threeRecords}.write(t))
	must(l.Rename(t.Context(), first.ID, "  my \n run "))
	for _, step := range []struct {
		files tree
		known bool
	}{
		{tree{"copy.gz": gzipped(threeRecords)}, true},
		{tree{records: threeRecords, statistics: clean[statistics]}, false}, // joins by content
		{tree{serverCSV: table}, false},                                     // joins by benchmark id
		{tree{serverCSV: table, records: threeRecords}, true},
	} {
		if got := importOne(t, l, step.files.write(t)); got.ID != first.ID || got.Name != "my run" || got.Known != step.known {
			t.Errorf("got %s %q, known %v, from %d files", got.ID, got.Name, got.Known, len(step.files))
		}
	}
	joined := must(l.Get(t.Context(), first.ID))
	equal(t, "requests", joined.Summary.Client.Requests, 3)
	equal(t, "prompt tokens", joined.Summary.Server.PromptTokens, 1_234_567)

	other := importOne(t, l, tree{serverCSV: table, records: aiperftest.Record("profiling", 0, 1)}.write(t))
	if other.ID == first.ID {
		t.Error("other requests replaced the run's")
	}
	check(t, errors.Join(l.Delete(t.Context(), first.ID), l.Delete(t.Context(), other.ID)))
	if _, err := l.Get(t.Context(), first.ID); !errors.Is(err, archive.ErrNotFound) {
		t.Errorf("a deleted run gave %v", err)
	}
	if _, err := l.Rename(t.Context(), first.ID, "back"); !errors.Is(err, archive.ErrNotFound) {
		t.Errorf("renaming a deleted run gave %v", err)
	}
	if left := must(filepath.Glob(dir + "/import-*")); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestRecompute(t *testing.T) {
	source := tree{records: threeRecords}.write(t)
	l, r := load(t, source)
	check(t, os.RemoveAll(source))
	kept := l.runs.Path(r.Originals[0].Kept)
	if got := must(io.ReadAll(must(gzip.NewReader(strings.NewReader(string(must(os.ReadFile(kept)))))))); string(got) != threeRecords {
		t.Errorf("the kept copy is %q", got)
	}
	makeStale := func() {
		must(l.update(t.Context(), r.ID, func(info *run.Info) error {
			info.Version, info.TriedVersion, info.Summary.Client.Requests = 0, 0, info.Summary.Client.Errors
			return nil
		}))
	}

	makeStale()
	check(t, l.Refresh(t.Context()))
	equal(t, "after a refresh", must(l.List(t.Context()))[0].Summary.Client.Requests, 3)
	makeStale()
	rebuilt := must(l.Get(t.Context(), r.ID))
	if equal(t, "when opened", rebuilt.Summary.Client.Requests, 3); rebuilt.Version != derivation.Version || rebuilt.Revision <= r.Revision {
		t.Errorf("version %d, revision %d", rebuilt.Version, rebuilt.Revision)
	}

	check(t, os.WriteFile(kept, []byte(gzipped(aiperftest.Record("profiling", 0, 1))), 0o600))
	if _, err := l.Recompute(t.Context(), r.ID, nil); err == nil || !strings.Contains(err.Error(), records+": it is damaged") {
		t.Errorf("a damaged copy gave %v", err)
	}
	makeStale()
	old := must(l.Get(t.Context(), r.ID))
	if len(old.View(run.Profiling).Requests) != 3 || old.RebuildError == "" || must(l.Get(t.Context(), r.ID)).Revision != old.Revision {
		t.Errorf("after a failed rebuild: %+v", old.Info)
	}
}

// TestMain lets the test binary stand in for a second servescope: it imports a path into a
// folder or recomputes a run there, and under "stall" stops halfway.
func TestMain(m *testing.M) {
	if len(os.Args) < 4 || os.Args[1] != "import" && os.Args[1] != "recompute" {
		os.Exit(m.Run())
	}
	ctx := context.Background()
	l := must(Open(ctx, os.Args[2]))
	progress := func(done float64) {
		if slices.Contains(os.Args, "stall") && done > 0.4 {
			fmt.Println("halfway")
			must(io.ReadAll(os.Stdin))
		}
	}
	if os.Args[1] == "recompute" {
		must(l.Recompute(ctx, os.Args[3], progress))
		return
	}
	jobs, _ := Plan(ctx, must(Find(os.Args[3])))
	must(l.Import(ctx, jobs[0], progress))
}

func TestASecondProcessImportsAndIsKilled(t *testing.T) {
	dir, source := t.TempDir(), tree{records: strings.Repeat(threeRecords, 1000)}.write(t)
	server, kept := newLibrary(t, dir), func() int { return len(must(filepath.Glob(dir + "/import-*"))) }
	importOne(t, server, tree{serverCSV: table}.write(t))

	doomed := exec.CommandContext(t.Context(), os.Args[0], "import", dir, source, "stall")
	defer must(doomed.StdinPipe()).Close()
	output := must(doomed.StdoutPipe())
	check(t, doomed.Start())
	must(bufio.NewReader(output).ReadString('\n'))
	if newLibrary(t, dir); kept() != 3 {
		t.Errorf("%d files, want a run's two and the running import's", kept())
	}
	check(t, doomed.Process.Kill())
	_ = doomed.Wait() // it was killed
	if runs := must(newLibrary(t, dir).List(t.Context())); len(runs) != 1 || kept() != 2 {
		t.Errorf("%d runs and %d files after the kill", len(runs), kept())
	}

	must(exec.CommandContext(t.Context(), os.Args[0], "import", dir, source).Output())
	equal(t, "requests", must(server.Get(t.Context(), must(server.List(t.Context()))[0].ID)).Summary.Client.Requests, 3000)
}
