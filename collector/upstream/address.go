// Package upstream is how servescope talks to anything it watches: only to addresses that the
// operator gave, with a deadline and a size cap, and with errors that name address and cause.
package upstream

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

// Address is an HTTP endpoint. Its credentials and query go on the wire and are never printed.
type Address struct {
	url url.URL
	// givenQuery is the part of the query that the operator wrote, which may hold a key.
	givenQuery string
	// alias is printed in place of a URL that is secret as a whole.
	alias string
}

// ParseAddress accepts a URL or a bare host:port, with or without a trailing slash.
func ParseAddress(text string) (Address, error) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := parseURL(text)
	if err != nil {
		return Address{}, err
	}
	// A password with /, ? or # ends the host part early: the user name would be contacted as the host, and
	// the rest of the password printed.
	if strings.Contains(u.EscapedPath()+u.RawQuery+u.EscapedFragment(), "@") {
		return Address{}, errStrayAt
	}
	u.Path, u.RawPath, u.Fragment = strings.TrimRight(u.Path, "/"), "", ""
	return Address{url: *u, givenQuery: u.RawQuery}, nil
}

// ParseSecretAddress is for a URL that is itself the key, as a webhook's is. It is requested exactly as
// given, and no part of it is ever printed: alias stands for it.
func ParseSecretAddress(text, alias string) (Address, error) {
	text = strings.TrimSpace(text)
	if scheme, _, _ := strings.Cut(strings.ToLower(text), "://"); scheme != "http" && scheme != "https" {
		return Address{}, errors.New("not a URL: it must begin with https:// or http://")
	}
	u, err := parseURL(text)
	if err != nil {
		return Address{}, err
	}
	// Some services have an @ in the path. Only after a colon can it be the end of a password.
	if (u.Port() != "" || strings.HasSuffix(u.Host, ":")) && strings.Contains(u.EscapedPath()+u.RawQuery+u.EscapedFragment(), "@") {
		return Address{}, errStrayAt
	}
	return Address{url: *u, givenQuery: u.RawQuery, alias: alias}, nil
}

var errStrayAt = errors.New("there is an @ after the host: percent-encode it, or any /, ? and # in the password")

// parseURL never quotes the text, which may hold a password.
func parseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || strings.Trim(u.Hostname(), "0123456789") == "" { // a port alone is no host
		return nil, errors.New("not an address: expected host:port or http://host:port")
	}
	if u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("scheme %q is not supported: use http or https", u.Scheme)
	}
	if port, err := strconv.Atoi(u.Port()); u.Port() != "" && (err != nil || port < 1 || port > 65535) {
		return nil, errors.New("the port must be between 1 and 65535")
	}
	u.Host = strings.ToLower(u.Host)
	return u, nil
}

// String returns the URL without credentials or query, or the alias of a secret one.
func (a Address) String() string { return cmp.Or(a.alias, a.url.Scheme+"://"+a.url.Host+a.url.Path) }

// Fingerprint identifies the whole URL, without giving any of it away.
func (a Address) Fingerprint() string {
	sum := sha256.Sum256([]byte(a.url.String()))
	return hex.EncodeToString(sum[:8])
}

// Equal reports whether two Addresses are the same on the wire, credentials and query included.
func (a Address) Equal(other Address) bool { return a.url.String() == other.url.String() }

// HostPort returns the host, and the port if one was given.
func (a Address) HostPort() string { return a.url.Host }

// Path returns the path. It ends in a slash only if WithPath gave it one.
func (a Address) Path() string { return a.url.Path }

// WithPath returns the same server with another path.
func (a Address) WithPath(path string) Address {
	a.url.Path = path
	return a
}

// Join returns the address of a route below a. The route may carry a query.
func (a Address) Join(route string) Address {
	path, query, _ := strings.Cut(route, "?")
	a.url.Path += path
	a.url.RawQuery = strings.Trim(a.url.RawQuery+"&"+query, "&")
	return a
}
