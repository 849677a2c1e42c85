package handlers

import (
	"bytes"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"servescope/views"
)

// A panel is served in these forms:
//
//	/fragments/x?own=1   bare, for the console's own pages
//	/fragments/x         for someone else's page: scoped styles, absolute URLs, no ids, and it polls itself
//	/fragments/x?poll=1  that panel's later polls
//	/embed/x             a page of its own, for an iframe
//	/embed/x?poll=1      that page's later polls

func (s *server) fragment(ctx context.Context, r *request) (*document, error) {
	if r.take("own") != "" {
		return html(func(ctx context.Context, r *request) (templ.Component, error) {
			return s.ownPanel(ctx, r, r.lastSegment())
		})(ctx, r)
	}

	polled := r.take("poll") != ""
	r.Base = r.origin + r.Base
	content, pollURL, err := s.embedded(ctx, r)
	if err != nil {
		return nil, err
	}
	component := views.Guest(r.View, pollURL, content)
	if polled {
		component = views.GuestContent(r.View, content)
	}
	var body bytes.Buffer
	if err := component.Render(ctx, &body); err != nil {
		return nil, err
	}
	// Ids belong to the host page, which may show a panel twice. Text content cannot match the pattern,
	// because its quotes are escaped.
	doc := newDocument(htmlType, bytes.ReplaceAll(body.Bytes(), []byte(` id="`), []byte(` data-id="`)))
	if polled {
		// The panel has hx-swap="none" and only this header turns swapping on, so a gateway's error page or
		// login form never replaces it.
		doc.header.Set("HX-Reswap", "innerHTML")
	}
	return doc, nil
}

// refusePanel answers a request for a panel or an image, in a way that the scripts can tell from an outage.
func refusePanel(c echo.Context, status int, message string) error {
	r, header := c.Request(), c.Response().Header()
	header.Set("Servescope-Refused", "true")
	isGuest := strings.HasPrefix(r.URL.Path, "/fragments/") && r.Header.Get("HX-Request") != "" && !r.URL.Query().Has("own")
	if !isGuest {
		return c.String(status, message+"\n")
	}
	doc, err := renderHTML(r.Context(), views.GuestRefusal(message))
	if err != nil {
		return err
	}
	// After a failure of the console's own, the last data stays.
	if status < http.StatusInternalServerError {
		header.Set("HX-Reswap", "innerHTML")
	}
	return doc.send(c, status)
}

func (s *server) framedPanel(ctx context.Context, r *request) (templ.Component, error) {
	polled := r.take("poll") != ""
	content, pollURL, err := s.embedded(ctx, r)
	if err != nil || polled {
		return content, err
	}
	return views.Framed(r.View, r.lastSegment(), pollURL, content), nil
}

// embedded builds the panel that the path names, and the URL that refreshes it.
func (s *server) embedded(ctx context.Context, r *request) (content templ.Component, pollURL string, err error) {
	r.Embedded = true
	params := maps.Clone(r.Params)
	params.Set("poll", "1")
	content, err = s.buildPanel(ctx, r, r.lastSegment())
	return content, r.Base + s.Access.signed(r.path, params), err
}

// sharePage gives the snippets that embed a panel as the viewer has it now.
func (s *server) sharePage(ctx context.Context, r *request) (templ.Component, error) {
	name := r.lastSegment()
	params := maps.Clone(r.Params)
	maps.DeleteFunc(params, func(name string, _ []string) bool { return slices.Contains([]string{"since", "page", "back"}, name) })
	// Inside another site the viewer's cookie is not sent.
	params.Set("tz", r.Zone.String())
	if _, err := s.buildPanel(ctx, r, name); err != nil {
		return nil, err
	}
	share := views.Share{
		Panel:    name,
		Preview:  r.Base + s.Access.signed("/embed/"+name, params),
		Origin:   r.origin,
		Fragment: r.Base + s.Access.signed("/fragments/"+name, params),
		Allowed:  s.Access.EmbedOrigins,
		Signed:   s.Access.Token != "",
	}
	if chart := params.Get("name"); name == "chart" {
		params.Del("name")
		share.Image = r.Base + s.Access.signed("/charts/"+url.PathEscape(chart)+".svg", params)
	}
	return views.SharePage(r.View, share), nil
}
