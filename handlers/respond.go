package handlers

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/a-h/templ"
	"github.com/klauspost/compress/gzip"
	"github.com/labstack/echo/v4"
)

const (
	htmlType = "text/html; charset=utf-8"
	jsonType = "application/json"
	svgType  = "image/svg+xml"
)

// document is a finished reply, which any number of viewers can be sent.
type document struct {
	contentType, etag string
	header            http.Header
	body              []byte
	gzipped           func() []byte
}

var gzipWriters = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

func newDocument(contentType string, body []byte) *document {
	sum := sha256.Sum256(body)
	return &document{
		contentType: contentType,
		etag:        fmt.Sprintf(`W/"%x"`, sum[:12]),
		header:      http.Header{},
		body:        body,
		gzipped: sync.OnceValue(func() []byte {
			var packed bytes.Buffer
			w := gzipWriters.Get().(*gzip.Writer)
			defer gzipWriters.Put(w)
			w.Reset(&packed)
			_, _ = w.Write(body) // a bytes.Buffer takes everything
			_ = w.Close()
			return packed.Bytes()
		}),
	}
}

func (d *document) size() int { return len(d.body) }

// component makes the document a part of a page. It does not copy it, since many pages may wait with one.
func (d *document) component() templ.Component {
	return templ.ComponentFunc(func(_ context.Context, w io.Writer) error {
		_, err := w.Write(d.body)
		return err
	})
}

// offerAs makes the document a download.
func (d *document) offerAs(filename string) {
	d.header.Set(echo.HeaderContentDisposition, mime.FormatMediaType("attachment", map[string]string{"filename": filename}))
}

func (d *document) send(c echo.Context, status int) error {
	header := c.Response().Header()
	header.Set("ETag", d.etag)
	header.Add(echo.HeaderVary, echo.HeaderAcceptEncoding)
	maps.Copy(header, d.header)
	if status == http.StatusOK && c.Request().Header.Get("If-None-Match") == d.etag {
		return c.NoContent(http.StatusNotModified)
	}
	body := d.body
	if strings.Contains(c.Request().Header.Get(echo.HeaderAcceptEncoding), "gzip") {
		header.Set(echo.HeaderContentEncoding, "gzip")
		body = d.gzipped()
	}
	header.Set(echo.HeaderContentLength, strconv.Itoa(len(body)))
	return c.Blob(status, d.contentType, body)
}

// A renderer makes the reply to a request. It may read the Snapshot and the stores, and nothing else.
type renderer func(context.Context, *request) (*document, error)

// html renders into a buffer, so that a failure gives an error and not half a page.
func html(build func(context.Context, *request) (templ.Component, error)) renderer {
	return func(ctx context.Context, r *request) (*document, error) {
		component, err := build(ctx, r)
		if err != nil {
			return nil, err
		}
		return renderHTML(ctx, component)
	}
}

func renderHTML(ctx context.Context, component templ.Component) (*document, error) {
	var body bytes.Buffer
	if err := component.Render(ctx, &body); err != nil {
		return nil, err
	}
	return newDocument(htmlType, body.Bytes()), nil
}

func asJSON[T any](build func(context.Context, *request) (T, error)) renderer {
	return func(ctx context.Context, r *request) (*document, error) {
		value, err := build(ctx, r)
		if err != nil {
			return nil, err
		}
		body, err := json.Marshal(value)
		return newDocument(jsonType, append(body, '\n')), err
	}
}

// perSnapshot renders once for each Snapshot and query, however many viewers ask, and stops if they all leave.
func (s *server) perSnapshot(render renderer) echo.HandlerFunc {
	return func(c echo.Context) error {
		r, err := s.newRequest(c)
		if err != nil {
			return err
		}
		polledAt := r.At
		build := func(ctx context.Context) (*document, error) { return s.queues.render(ctx, r, s.rewound(render)) }
		var doc *document
		if r.showsImports() {
			// A large run's rebuild may outlast the server's deadline.
			deadlines := http.NewResponseController(c.Response())
			_ = deadlines.SetWriteDeadline(time.Time{}) // not every writer has deadlines
			doc, err = build(c.Request().Context())
			_ = deadlines.SetWriteDeadline(time.Now().Add(stallTimeout))
		} else {
			doc, err = s.cache.get(c.Request().Context(), r.Snapshot, r.cacheKey(), build)
		}
		if err != nil {
			return err
		}
		header := c.Response().Header()
		header.Set(echo.HeaderCacheControl, "private, no-cache")
		header.Set("Servescope-Age-Ms", strconv.FormatInt(s.Now().Sub(polledAt).Milliseconds(), 10))
		return doc.send(c, http.StatusOK)
	}
}

// showsImports reports whether a reply can change between Snapshots, as when another process imports.
func (r *request) showsImports() bool {
	screen, rest, _ := strings.Cut(strings.TrimPrefix(r.path, "/api/v1")[1:], "/")
	if screen == "fragments" || screen == "embed" || screen == "share" {
		screen = rest
	}
	return slices.Contains(importViews, screen) || r.Params.Has("run")
}

// direct is for routes that write their own reply.
func (s *server) direct(handle func(echo.Context, *request) error) echo.HandlerFunc {
	return func(c echo.Context) error {
		r, err := s.newRequest(c)
		if err != nil {
			return err
		}
		return handle(c, r)
	}
}
