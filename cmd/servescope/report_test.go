package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"servescope/handlers/consoletest"
)

func (s filledStore) testReport(t *testing.T) {
	path, withPassword := filepath.Join(t.TempDir(), "report.html"), strings.Replace(s.URL, "//", "//ops:hunter@", 1)
	reportOf := func(namespace string, status int, warnings ...string) consoletest.Element {
		t.Helper()
		runDiagnose(t, append(s.lastHourOf(withPassword, namespace), "--report", path)...).want(t, status, warnings...)
		text := string(must(os.ReadFile(path))(t))
		wantNoPhrases(t, text, "hunter", "<script")
		return consoletest.ParseHTML(text)
	}
	wantHang := func(report consoletest.Element) {
		t.Helper()
		wantPhrases(t, report.First("#verdict").Text(), "1 incident on", "b: ", "no progress")
		wantPhrases(t, report.First(".incident").First("figure").Text(), "peer")
		wantPhrases(t, report.First("#coverage").Text(), "hangs", "GPU health")
		wantNoPhrases(t, report.Text(), "no record")
	}
	wantHang(reportOf("hang-"+intervals[0].String(), 2, "stalled on b"))
	wantPhrases(t, reportOf("healthy", 0).First("#verdict").Text(), "No warning on 4 Instances")
	wantPhrases(t, reportOf("gap", 1).Text(), "Cannot tell", "of which there is no record")

	// The console was not running then, and works the night out from the store.
	wantHang(watch(t, s.URL, "night").Page("/report.html?from=" + s.at(lastNight.from-10*time.Minute) + "&to=" + s.at(lastNight.to+10*time.Minute)))
}
