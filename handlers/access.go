package handlers

import (
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/labstack/echo/v4"
)

// Access says who may read the console. The zero value serves loopback host names only.
type Access struct {
	// Token is demanded as a Bearer token, or as the Basic password.
	Token string
	// Open serves everyone.
	Open bool
}

func (a Access) guard(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		r := c.Request()
		switch {
		case a.Token != "":
			if subtle.ConstantTimeCompare([]byte(presentedToken(r)), []byte(a.Token)) != 1 {
				c.Response().Header().Set(echo.HeaderWWWAuthenticate, `Basic realm="servescope"`)
				return denial{http.StatusUnauthorized, "This console needs its token, as a Bearer token or as the password."}
			}
		// Otherwise any web page could read the console, by pointing its own host name at 127.0.0.1.
		case !a.Open && !IsLoopback((&url.URL{Host: r.Host}).Hostname()):
			return denial{http.StatusForbidden, "Without --token or --no-auth, only loopback host names are served."}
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

func presentedToken(r *http.Request) string {
	if _, password, ok := r.BasicAuth(); ok {
		return password
	}
	if scheme, token, _ := strings.Cut(r.Header.Get(echo.HeaderAuthorization), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return ""
}

// IsLoopback reports whether a host name or address can only mean this machine.
func IsLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

const (
	pagePolicy = "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'self'"
	// A stand-alone chart carries its own styles, and nothing else.
	imagePolicy = "default-src 'none'; style-src 'unsafe-inline'"
)

func secureHeaders(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		header := c.Response().Header()
		header.Set(echo.HeaderContentSecurityPolicy, pagePolicy)
		header.Set(echo.HeaderXContentTypeOptions, "nosniff")
		header.Set(echo.HeaderReferrerPolicy, "same-origin")
		return next(c)
	}
}
