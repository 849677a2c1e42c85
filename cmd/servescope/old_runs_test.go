package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"servescope/handlers/consoletest"
)

// A folder that cannot be written is neither migrated nor rebuilt, so this reads each version's files as they are.
func TestTheRunsOfEveryVersionOpenReadOnly(t *testing.T) {
	t.Parallel()
	for _, folder := range must(filepath.Glob("testdata/folders/*"))(t) {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			t.Parallel()
			var found contents
			consoletest.Check(t, json.Unmarshal(must(os.ReadFile(filepath.Join(folder, contentsFile)))(t), &found))
			readOnly, _, _ := startOnDisk(t, copyFolder(t, folder), `mount -o remount,ro,bind "$DISK"`)
			storeChecks(t, folder)["runs"](readOnly)
			wantPhrases(t, readOnly.Body("/api/v1/runs"), `"total":2`)

			rebuilt := start(t, "--data-dir", copyFolder(t, folder), forever)
			for panel, part := range map[string]string{"run-timeline": ".timeline", "aggregates": "table"} {
				path := "/fragments/" + panel + "?run=" + filepath.Base(found.Run)
				if got, want := readOnly.Page(path).First(part).Text(), rebuilt.Page(path).First(part).Text(); got != want || got == "" {
					t.Errorf("the stored %s is\n%s\nand the rebuilt one\n%s", panel, got, want)
				}
			}
		})
	}
}
