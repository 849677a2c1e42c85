package format

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/fstest"

	"servescope/collector/internal/files"
)

func TestAnArchiveIsNotTakenForItsFirstFile(t *testing.T) {
	folder := fstest.MapFS{"profile_export_aiperf.csv": {Data: []byte("Metric,avg\nRequest Latency (ms),9\n\nMetric,Value\nRequest Count,8\n")}}
	var tarred, zipped bytes.Buffer
	tarWriter, zipWriter := tar.NewWriter(&tarred), zip.NewWriter(&zipped)
	if err := errors.Join(tarWriter.AddFS(folder), tarWriter.Close(), zipWriter.AddFS(folder), zipWriter.Close()); err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string][]byte{"run.tar": tarred.Bytes(), "run.zip": zipped.Bytes()} {
		found := Detect(t.Context(), files.Section(name, io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content)))))
		if found.Run != nil || !errors.Is(found.Err, ErrArchive) || !IsOther(found.Err) {
			t.Errorf("%s is taken for %q: %v", name, found.Kind, found.Err)
		}
	}
}
