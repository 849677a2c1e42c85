package handlers

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"servescope/handlers/access"
)

// Access says who may use the console. The zero value serves loopback host names only.
type Access struct {
	// Token is demanded as a Bearer token, or as the Basic password.
	Token string
	// Open serves everyone.
	Open bool
	// PublicURL is where browsers reach the console, if a reverse proxy stands before it. Its path
	// has no trailing slash.
	PublicURL url.URL
	// EmbedOrigins may frame and fetch panels.
	EmbedOrigins []string
}

// guard stands before every route, so that a new one is closed until it is named here.
func (a Access) guard(next echo.HandlerFunc) echo.HandlerFunc {
	crossSite := http.NewCrossOriginProtection()
	if a.PublicURL.Host != "" {
		_ = crossSite.AddTrustedOrigin(a.publicOrigin()) // a scheme and a host always pass
	}
	return func(c echo.Context) error {
		r := c.Request()
		switch {
		case c.Path() == "/healthz", strings.HasPrefix(c.Path(), "/assets/"):
		case a.Rule().LacksToken(r) && !a.isSigned(r):
			// A password prompt inside someone else's page would only teach people to give the token away.
			if r.URL.Query().Has("sig") {
				return denial{http.StatusUnauthorized, "This signed URL was revoked by a change of the console's token, or was not signed for this very panel. Copy a new snippet from the panel's Embed link."}
			}
			c.Response().Header().Set(echo.HeaderWWWAuthenticate, `Basic realm="servescope"`)
			return denial{http.StatusUnauthorized, "This console needs its token, as a Bearer token or as the password, or a URL signed for this very panel."}
		case a.Rule().RefusesHost(r) && !a.isPublicHost(r.Host):
			return denial{http.StatusForbidden, "Without --token or --no-auth, only loopback host names and that of --public-url are served."}
		case crossSite.Check(r) != nil:
			return denial{http.StatusForbidden, "Writes from another site are refused."}
		}
		return next(c)
	}
}

// denial is answered in plain text: a page would show something of the fleet.
type denial struct {
	status  int
	message string
}

func (d denial) Error() string { return d.message }

// Allows reports whether an Authorization header carries the token, if one is demanded.
func (a Access) Allows(authorization string) bool {
	return !a.Rule().LacksToken(&http.Request{Header: http.Header{echo.HeaderAuthorization: {authorization}}})
}

// Rule is the part that the console shares with the agent.
func (a Access) Rule() access.Rule { return access.Rule{Token: a.Token, Open: a.Open} }

func (a Access) isPublicHost(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	return host != "" && strings.EqualFold(host, a.PublicURL.Hostname())
}

func (a Access) publicOrigin() string { return a.PublicURL.Scheme + "://" + a.PublicURL.Host }

// isEmbeddable reports whether a path is a panel or a chart image.
func isEmbeddable(path string) bool {
	return strings.HasPrefix(path, "/embed/") || strings.HasPrefix(path, "/fragments/") ||
		strings.HasPrefix(path, "/charts/") && strings.HasSuffix(path, ".svg")
}

// unsignedParams change how a panel looks, and never what it is about.
var unsignedParams = []string{"sig", "poll", "open", "theme", "tz", "width"}

func (a Access) signature(path string, params url.Values) string {
	params = maps.Clone(params)
	maps.DeleteFunc(params, func(name string, _ []string) bool { return slices.Contains(unsignedParams, name) })
	mac := hmac.New(sha256.New, []byte(a.Token))
	mac.Write([]byte((&url.URL{Path: path, RawQuery: params.Encode()}).String()))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// signed returns a path and query that open one panel without the token, for as long as that stays the same.
func (a Access) signed(path string, params url.Values) string {
	params = maps.Clone(params)
	if a.Token != "" {
		params.Set("sig", a.signature(path, params))
	}
	return strings.TrimSuffix(path+"?"+params.Encode(), "?")
}

func (a Access) isSigned(r *http.Request) bool {
	params := r.URL.Query()
	return isEmbeddable(r.URL.Path) && hmac.Equal([]byte(params.Get("sig")), []byte(a.signature(r.URL.Path, params)))
}
