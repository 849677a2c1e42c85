package handlers_test

import (
	"bytes"
	"encoding/json"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
	"testing"

	"servescope/collector/intake"
	"servescope/collector/trace"
	"servescope/collector/trace/slime/slimetest"
	"servescope/handlers/consoletest"
)

// upload sends files and folders as import --server does, and returns the reports.
func upload[Report any](c *console, paths ...string) (reports []Report) {
	c.T.Helper()
	for _, path := range paths {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		consoletest.Check(c.T, intake.Send(form, intake.Item{Path: path}))
		reply := must(c.Try(http.MethodPost, "/api/v1/imports", &body, "Content-Type", form.FormDataContentType(), "Authorization", "Bearer "+c.access.Token))(c.T)
		var imported struct{ Imports []Report }
		if err := json.Unmarshal([]byte(reply.Body), &imported); err != nil || reply.Status != http.StatusOK {
			c.T.Fatalf("uploading %s: %d %s", path, reply.Status, reply.Body)
		}
		reports = append(reports, imported.Imports...)
	}
	return reports
}

func (c *console) uploadRuns(paths ...string) []consoletest.Run {
	c.T.Helper()
	return upload[consoletest.Run](c, paths...)
}

func (c *console) uploadTraces(paths ...string) []trace.Report {
	c.T.Helper()
	return upload[trace.Report](c, paths...)
}

// withRuns returns a console that has some runs.
func withRuns(t *testing.T, paths ...string) (*console, []consoletest.Run) {
	t.Helper()
	c := start(t)
	return c, c.uploadRuns(paths...)
}

// withTrace starts a console that has a dump, and returns the path of its page.
func withTrace(t *testing.T, dump slimetest.Dict) (*console, string) {
	t.Helper()
	c := start(t)
	report := c.uploadTraces(writeDump(t, t.TempDir(), "rollout_0.pt", dump))[0]
	return c, strings.TrimPrefix(report.URL, c.URL)
}

func TestUploadsPastTheLimitAreRefusedAtOnce(t *testing.T) {
	t.Parallel()
	const taken = 2 + 16 // those that run, and those that wait
	c := start(t)
	statuses := make(chan int)
	var bodies []*io.PipeWriter
	for range taken + 1 {
		body, sender := io.Pipe()
		bodies = append(bodies, sender)
		go func() {
			// The server would otherwise wait for the rest of the body before it answers.
			reply, _ := c.Try(http.MethodPost, "/api/v1/imports", body, "Content-Type", "multipart/form-data; boundary=x", "Connection", "close")
			statuses <- reply.Status
		}()
	}
	c.want("the first answer", <-statuses, http.StatusServiceUnavailable)
	for _, sender := range bodies {
		sender.Close()
	}
	for range taken {
		c.want("an empty upload", <-statuses, http.StatusBadRequest)
	}
}
