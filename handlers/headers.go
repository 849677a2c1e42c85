package handlers

import (
	"net/http"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"
)

const (
	pagePolicy = "default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'self'"
	// A stand-alone chart carries its own styles, and nothing else.
	imagePolicy = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'self'"
	// A report has its own styles too. The console's files are for the page of an error.
	reportPolicy = pagePolicy + "; style-src 'self' 'unsafe-inline'"
	// Only HX-Reswap is ever sent, but a browser logs an error for each that htmx asks for and may not see.
	htmxHeaders = "HX-Reswap, HX-Retarget, HX-Reselect, HX-Location, HX-Redirect, HX-Refresh, HX-Push, HX-Push-Url, " +
		"HX-Replace-Url, HX-Trigger, HX-Trigger-After-Swap, HX-Trigger-After-Settle"
)

// browserRules tells browsers what a reply may do, and who may frame or fetch it.
func (a Access) browserRules(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		r, header := c.Request(), c.Response().Header()
		policy := pagePolicy
		if strings.HasPrefix(r.URL.Path, "/charts/") && strings.HasSuffix(r.URL.Path, ".svg") {
			policy = imagePolicy
		} else if r.URL.Path == reportPath {
			policy = reportPolicy
		}
		if isEmbeddable(r.URL.Path) {
			policy = strings.Join(append([]string{policy}, a.EmbedOrigins...), " ")
		}
		header.Set(echo.HeaderContentSecurityPolicy, policy)
		header.Set(echo.HeaderXContentTypeOptions, "nosniff")
		header.Set(echo.HeaderReferrerPolicy, "same-origin")
		if !isEmbeddable(r.URL.Path) {
			return next(c)
		}

		header.Add(echo.HeaderVary, echo.HeaderOrigin)
		origin := r.Header.Get(echo.HeaderOrigin)
		if !slices.Contains(a.EmbedOrigins, origin) {
			return next(c)
		}
		header.Set(echo.HeaderAccessControlAllowOrigin, origin)
		header.Set(echo.HeaderAccessControlExposeHeaders, htmxHeaders)
		if r.Method != http.MethodOptions {
			return next(c)
		}
		// A preflight carries no credentials, and its answer no data. Each htmx version has its own headers.
		header.Set(echo.HeaderAccessControlAllowMethods, http.MethodGet)
		header.Set(echo.HeaderAccessControlAllowHeaders, r.Header.Get(echo.HeaderAccessControlRequestHeaders))
		header.Set(echo.HeaderAccessControlMaxAge, "600")
		return c.NoContent(http.StatusNoContent)
	}
}

// stripPrefix lets a reverse proxy either keep the path of --public-url or take it off.
func (a Access) stripPrefix(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		target := c.Request().URL
		if rest, ok := strings.CutPrefix(target.Path, a.PublicURL.Path); ok && (rest == "" || rest[0] == '/') {
			target.Path = "/" + strings.TrimPrefix(rest, "/")
		}
		// Routes match the decoded path, as the guards do.
		target.RawPath = ""
		return next(c)
	}
}
