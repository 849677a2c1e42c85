package library

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"servescope/collector/run/aiperf/aiperftest"
)

func manyRecords(n int) string {
	var all strings.Builder
	for i := range n {
		all.WriteString(aiperftest.Record("profiling", i, float64(100+i)))
	}
	return all.String()
}

func TestARunIsTheSameHoweverItsFilesArrive(t *testing.T) {
	ten := manyRecords(10)
	whole := tree{records: ten, statistics: clean[statistics], serverCSV: table}
	_, want := load(t, whole.write(t))
	for name, uploads := range map[string][]tree{
		"cut-off records first":     {{records: ten[:len(ten)/2+30]}, whole},
		"cut off, with zeros":       {{records: ten[:len(ten)/2+30] + "\x00\x00\x00"}, whole},
		"cut-off records last":      {whole, {records: ten[:len(ten)/2+30] + "\n"}},
		"cut off, with other files": {{records: ten}, {records: manyRecords(4), statistics: clean[statistics], serverCSV: table}},
		"unrelated at first":        {{serverCSV: table}, {records: ten}, whole},
		"the summary first":         {{statistics: clean[statistics]}, {serverCSV: table}, whole},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			l := newLibrary(t, dir)
			var addresses []string
			for _, files := range uploads {
				addresses = append(addresses, importOne(t, l, files.write(t)).ID)
			}
			all := must(l.List(t.Context()))
			if len(all) != 1 || all[0].ID != want.ID || len(all[0].Warnings) > 0 || len(must(filepath.Glob(dir+"/import-*"))) != 4 {
				t.Fatalf("%d runs, the first %s with %q, want %s", len(all), all[0].ID, all[0].Warnings, want.ID)
			}
			equal(t, "requests", all[0].Summary.Client.Requests, 10)
			equal(t, "prompt tokens", all[0].Summary.Server.PromptTokens, 1_234_567)
			for _, id := range addresses {
				if got, err := l.Rename(t.Context(), id, "mine"); err != nil || got.ID != want.ID {
					t.Errorf("the earlier address %s leads to %q: %v", id, got.ID, err)
				}
			}
		})
	}
}

func TestImportingADeletedRunRestoresItsAddresses(t *testing.T) {
	l, whole := newLibrary(t, t.TempDir()), tree{records: threeRecords, serverCSV: table}.write(t)
	early, late := importOne(t, l, filepath.Join(whole, serverCSV)), importOne(t, l, whole)
	check(t, l.Delete(t.Context(), early.ID))
	if left := must(l.List(t.Context())); len(left) > 0 {
		t.Fatalf("deleting by the earlier address left %d runs", len(left))
	}
	importOne(t, l, whole)
	// The first release made the id from all the files.
	for _, id := range []string{early.ID, late.ID, idOf(late.Originals...)} {
		equal(t, id, must(l.Get(t.Context(), id)).Summary.Client.Requests, 3)
	}
}

func TestRunsThatOnlyBeginAlikeStayApart(t *testing.T) {
	l := newLibrary(t, t.TempDir())
	for _, files := range []tree{
		{records: threeRecords, statistics: aiperftest.Statistics("a", 1)},
		{records: threeRecords, statistics: aiperftest.Statistics("b", 2)},
		{records: manyRecords(5)},
	} {
		importOne(t, l, files.write(t))
	}
	if n := len(must(l.List(t.Context()))); n != 3 {
		t.Errorf("%d runs, want 3", n)
	}
}

func TestFewerRecordsThanTheSummaryCountsAreAWarning(t *testing.T) {
	_, r := load(t, tree{records: threeRecords, statistics: clean[statistics]}.write(t))
	wantWarnings(t, r.Info, "only 3 of the 10 requests")
}

func TestPhaseFoldersBelongToTheirRun(t *testing.T) {
	phases := tree{}
	for i, name := range []string{"warmup", "low", "high"} {
		phases[fmt.Sprintf("run/phases/%s/%s", name, statistics)] = aiperftest.Statistics("b-1", i+1)
	}
	dir := phases.write(t)
	if alone := must(Read(t.Context(), dir)); len(alone) != 3 {
		t.Errorf("without the run's own files there are %d runs", len(alone))
	}
	check(t, os.WriteFile(filepath.Join(dir, "run", statistics), []byte(aiperftest.Statistics("b-1", 8)), 0o600))
	equal(t, "the run's own load", importOne(t, newLibrary(t, t.TempDir()), dir).Benchmark.Concurrency, 8)
}

func TestImportsOfOneRunAtOnceStoreItOnce(t *testing.T) {
	l, dir := newLibrary(t, t.TempDir()), tree{records: threeRecords}.write(t)
	var imports sync.WaitGroup
	for range 4 {
		imports.Go(func() {
			if _, err := importPath(t, l, dir); err != nil {
				t.Error(err)
			}
		})
	}
	imports.Wait()
	if n := len(must(l.List(t.Context()))); n != 1 {
		t.Errorf("%d runs", n)
	}
}

func TestAnImportCostsTheSameBesideManyRuns(t *testing.T) {
	l := newLibrary(t, t.TempDir())
	var count int
	add := func() {
		count++
		importOne(t, l, tree{statistics: aiperftest.Statistics(fmt.Sprint("b-", count), count)}.write(t))
	}
	early := testing.AllocsPerRun(3, add)
	for range 60 {
		add()
	}
	if late := testing.AllocsPerRun(3, add); late > 1.2*early {
		t.Errorf("an import takes %.0f allocations beside 60 runs, and %.0f beside none", late, early)
	}
}
