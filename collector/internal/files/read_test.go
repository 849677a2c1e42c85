package files

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

type panickingWriter struct{}

func (panickingWriter) Write([]byte) (int, error) { panic("a bad writer") }

func TestAPanicWhileCopyingAFileIsItsError(t *testing.T) {
	err := Tee(strings.NewReader("text"), panickingWriter{}, func(r io.Reader) error {
		_, err := io.ReadAll(r)
		return err
	})
	if !strings.HasSuffix(fmt.Sprint(err), ": a bad writer") {
		t.Errorf("got %v", err)
	}
}
