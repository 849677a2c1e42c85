package engine

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// writeFile writes text to path, or to a new file if path is empty.
func writeFile(t testing.TB, path, text string) string {
	t.Helper()
	if path == "" {
		path = filepath.Join(t.TempDir(), "targets")
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

const cleanYAML = `- targets: [127.0.0.1:1]
  labels:
    instance_id: 007
    role: Prefill
    team: 東京
`

func TestTargetsFileAsPeopleSaveIt(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(cleanYAML)
	for name, text := range map[string]string{
		"YAML": cleanYAML, "BOM": "\ufeff" + cleanYAML, "UTF-16": utf16,
		"CRLF":      strings.ReplaceAll(cleanYAML, "\n", "\r\n"),
		"documents": "---\n# none yet\n---\n" + cleanYAML,
		"JSON":      "[\n\t{\n\t\t\"targets\": [\"http:\\/\\/127.0.0.1:1\"],\n\t\t\"labels\": {\"instance_id\":\"007\", \"role\": \"prefill\", \"x\": \"\\ud83d\\ude00\"}\n\t}\n]",
	} {
		engines := newRig(t, writeFile(t, "", text)).Collect()
		if !engines.File.Health.Up() || len(engines.Targets) != 1 {
			t.Errorf("%s: %d targets, %+v", name, len(engines.Targets), engines.File)
			continue
		}
		target := engines.Targets[0]
		wantEqual(t, name, fmt.Sprintln(target.URL, target.InstanceID, target.Role), "http://127.0.0.1:1/metrics 007 prefill\n")
	}
}

func TestTargetsFileHonoursSchemeAndPath(t *testing.T) {
	r := newRig(t, writeFile(t, "", "- {targets: [127.0.0.1:1], labels: {__scheme__: https, __metrics_path__: /stats}}"))
	wantEqual(t, "URL", r.Collect().Targets[0].URL, "https://127.0.0.1:1/stats")
}

func TestABrokenTargetsFileKeepsTheListAndNamesTheLine(t *testing.T) {
	path := writeFile(t, "", cleanYAML)
	r := newRig(t, path)
	for text, cause := range map[string]string{
		"":               "line 1: the file is empty",
		"targets: [a:1]": "line 1: expected a list",
		"[\n{\"targets\": [\n\"a:1\"\n\"b:1\"]}]":                              "line 4:",
		"- targets:\n  - a:1\n  - b:99999":                                     "line 3: the port",
		"- targets: [a:1]\n- target: [b:1]":                                    `line 2: unknown key "target"`,
		"- targets: a:1":                                                       `line 1: "targets" must be a list`,
		"- targets: [a:1]\n  labels: {role: both!}":                            "line 2: unknown role",
		"- targets: [a:1]\n  labels: {offload: 2}":                             "line 2: offload",
		"- targets: [a:1]\n\tlabels: {}":                                       "line 2:",
		"- targets: [a:1]\n  labels: {a: caf\xe9 }":                            "line 2:",
		"- targets: [a:1]\n  targets: [b:1]":                                   "line 2:",
		"- targets: [a:1]\n- targets: [b:1]\n- targets:\n  - c:1\n labels: {}": "line 5:",
	} {
		writeFile(t, path, text)
		r.reloadFile()
		engines := r.Collect()
		wantText(t, text, engines.File.Health.Error, path+": "+cause)
		wantEqual(t, "the list kept", engines.Targets[0].InstanceID, "007")
	}
	os.Remove(path)
	r.reloadFile()
	wantText(t, "removed", r.Collect().File.Health.Error, "no such file")
	writeFile(t, path, cleanYAML)
	r.reloadFile()
	wantEqual(t, "mended", r.Collect().File.Health.Up(), true)
}
