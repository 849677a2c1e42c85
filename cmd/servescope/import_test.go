package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"servescope/collector/run/aiperf/aiperftest"
	"servescope/collector/trace"
	"servescope/collector/trace/slime/slimetest"
)

// runCommand runs a command that ends by itself, and returns what it printed.
func runCommand(t testing.TB, args ...string) (string, error) {
	t.Helper()
	var stdout strings.Builder
	command := newCommand(testSettings(t))
	command.SetArgs(args)
	command.SetOut(&stdout)
	err := command.ExecuteContext(t.Context())
	return stdout.String(), err
}

// writeDump saves a slime dump, and returns its path.
func writeDump(t testing.TB, dir, name string, root any) string {
	t.Helper()
	var dump bytes.Buffer
	if err := slimetest.Write(&dump, root); err != nil {
		t.Fatal(err)
	}
	writeFile(t, filepath.Join(dir, name), dump.String())
	return filepath.Join(dir, name)
}

func importTraces(t testing.TB, args ...string) []trace.Report {
	t.Helper()
	return importAs[trace.Report](t, args...)
}

// importAs runs import --json, which must succeed.
func importAs[Report any](t testing.TB, args ...string) (reports []Report) {
	t.Helper()
	printed, err := runCommand(t, append([]string{"import", "--json"}, args...)...)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(printed) {
		var report Report
		if err := json.Unmarshal([]byte(line), &report); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		reports = append(reports, report)
	}
	return reports
}

func TestImportGivesTheSameHereAndOnAServer(t *testing.T) {
	t.Parallel()
	dumps, dir := t.TempDir(), t.TempDir()
	writeDump(t, dumps, "step 0.pt", slimetest.Rollout(0, 4))
	writeDump(t, dumps, "the later ones/步骤 1.pt", slimetest.Rollout(1, 8))
	writeFile(t, filepath.Join(dumps, "notes.txt"), "not a trace")
	c := start(t, "--data-dir", dir, "--token", secret+"\n")

	uploaded := importTraces(t, "--server", c.url, "--token", secret, dumps)
	local := importTraces(t, "--data-dir", dir, dumps)
	if len(local) != 2 || fmt.Sprint(local) != fmt.Sprint(uploaded) {
		t.Fatalf("imported %v, uploaded %v", local, uploaded)
	}
	if got := local[0]; !strings.HasPrefix(got.URL, c.url+"/traces/") || got.Kind != "trace" || got.Rows != 4 || got.Spans != 18 || got.WallMs != 9000 || got.PhaseMs["decode_forward"] != 16000 {
		t.Errorf("step 0 is %+v", got)
	}
	printed, _ := runCommand(t, "open", "--data-dir", dir, filepath.Join(dumps, "step 0.pt"))
	wantPhrases(t, printed, "step 0.pt", "rows: 4", "imported before", "ready at "+local[0].URL)
	_, err := runCommand(t, "import", "--server", c.url, dumps)
	wantPhrases(t, fmt.Sprint(err), "--token")
}

func TestABadFileIsNamedAndDoesNotStopTheOthers(t *testing.T) {
	t.Parallel()
	files := t.TempDir()
	good := writeDump(t, files, "good.pt", slimetest.Rollout(0, 4))
	whole, _ := os.ReadFile(good)
	cut, foreign := filepath.Join(files, "cut.pt"), filepath.Join(files, "photo.png")
	writeFile(t, cut, string(whole[:len(whole)/2]))
	writeFile(t, foreign, "\x89PNG\r\n")
	for _, where := range [][]string{{"--data-dir", t.TempDir()}, {"--server", start(t).url}} {
		printed, err := runCommand(t, append([]string{"import", cut, foreign, filepath.Join(files, "absent"), good}, where...)...)
		wantPhrases(t, fmt.Sprint(err), "cut.pt: ", "cut off", "photo.png: it is in no format", "absent: no such file")
		wantNoPhrases(t, fmt.Sprint(err), "incoming")
		if strings.Count(printed, "/traces/") != 1 {
			t.Errorf("with %s it printed %q", where[0], printed)
		}
	}
}

func TestNamesThatWouldDriveATerminalStayText(t *testing.T) {
	t.Parallel()
	files := t.TempDir()
	writeRun(t, filepath.Join(files, "caf\xe9\x1b[2J"), 1)
	writeDump(t, files, "a\ab.pt", slimetest.Rollout(0, 4))
	for _, where := range [][]string{{"--data-dir", t.TempDir()}, {"--server", start(t).url}} {
		printed, err := runCommand(t, append([]string{"import", files}, where...)...)
		wantPhrases(t, fmt.Sprint(printed, err), "caf\uFFFD\uFFFD[2J: AIPerf run", "a\uFFFDb.pt: slime dump")
	}
}

func TestARunFromAPipeIsToldToComeAsAFile(t *testing.T) {
	t.Parallel()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	fmt.Fprint(w, aiperftest.Record("profiling", 0, 100))
	w.Close()
	_, err = runCommand(t, "import", fmt.Sprint("/dev/fd/", r.Fd()))
	wantPhrases(t, fmt.Sprint(err), "save it as a file")
}

func TestOpenServesThePageOfItsFile(t *testing.T) {
	t.Parallel()
	c := start(t, "open", writeDump(t, t.TempDir(), "0.pt", slimetest.Rollout(0, 4)))
	wantPhrases(t, c.url, "/traces/")
}
