package handlers

import (
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"servescope/collector/datadir"
	"servescope/collector/fleet"
	"servescope/collector/intake"
	"servescope/views"
)

// stallTimeout is how long an upload or a download may make no progress.
const stallTimeout = time.Minute

// ImportReply is the answer of POST /api/v1/imports. A bad file does not stop the others.
type ImportReply struct {
	// Imports are the lines of import --json, and Summaries the same for people.
	Imports   []json.RawMessage `json:"imports"`
	Summaries []string          `json:"summaries"`
	// KnownAs has, for each import, the name under which it had been imported before, or "".
	KnownAs []string `json:"known_as"`
	Error   string   `json:"error,omitempty"`
}

func (s *server) importJSON(c echo.Context, r *request) error {
	receipts, status, failure := s.receive(c)
	reply := ImportReply{Imports: []json.RawMessage{}, Summaries: []string{}, KnownAs: []string{}}
	for _, receipt := range receipts {
		report, err := json.Marshal(receipt.Report(r.origin + r.Base + receipt.Page))
		if err != nil {
			return err
		}
		reply.Imports, reply.Summaries = append(reply.Imports, report), append(reply.Summaries, receipt.Summary)
		reply.KnownAs = append(reply.KnownAs, receipt.KnownAs)
	}
	if failure != nil {
		reply.Error = failure.Error()
	}
	return c.JSON(status, reply)
}

// importForm takes the upload form of a browser without scripts.
func (s *server) importForm(c echo.Context, r *request) error {
	receipts, status, failure := s.receive(c)
	if failure == nil && len(receipts) == 1 && receipts[0].KnownAs == "" {
		return c.Redirect(http.StatusSeeOther, string(r.URL(receipts[0].Page)))
	}
	page, err := renderHTML(c.Request().Context(), views.ImportedPage(r.View, receipts, failure))
	if err != nil {
		return err
	}
	return page.send(c, status)
}

// receive imports an upload. The status is 400 for a bad file, and 503 for too many uploads or 507 for
// an unwritable disk, after which a retry may work.
func (s *server) receive(c echo.Context) (receipts []fleet.ImportReceipt, status int, failure error) {
	receipts, failure = s.upload(c)
	switch refused, isRefusal := errors.AsType[refusal](failure); {
	case isRefusal:
		return receipts, refused.status, failure
	case failure == nil:
		return receipts, http.StatusOK, nil
	case datadir.IsUnwritable(failure):
		return receipts, http.StatusInsufficientStorage, unwritable(failure)
	}
	return receipts, http.StatusBadRequest, failure
}

func (s *server) upload(c echo.Context) ([]fleet.ImportReceipt, error) {
	r, deadlines := c.Request(), http.NewResponseController(c.Response())
	if r.ContentLength > intake.MaxUploadBytes {
		return nil, badRequest("The upload is larger than the limit of %d GiB.", intake.MaxUploadBytes>>30)
	}
	// The server's deadlines are too short for an upload. It resets them for the connection's next request.
	_ = deadlines.SetWriteDeadline(time.Time{})
	defer func() { _ = deadlines.SetWriteDeadline(time.Now().Add(stallTimeout)) }()
	r.Body = http.MaxBytesReader(c.Response(), stallTimeoutBody{r.Body, deadlines}, intake.MaxUploadBytes)
	form, err := r.MultipartReader()
	if err != nil {
		return nil, badRequest("Send the files as multipart/form-data, as curl -F file=@PATH does.")
	}
	turn, err := s.queues.uploads.enter(r.Context())
	if err != nil {
		return nil, err
	}
	defer turn.leave()
	return s.Intake.Upload(r.Context(), form)
}
