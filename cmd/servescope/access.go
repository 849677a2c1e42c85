package main

import (
	"errors"
	"net/url"
	"strings"

	"servescope/handlers"
)

// accessRules completes the access flags with the URLs among them.
func (s *settings) accessRules() (handlers.Access, error) {
	access := s.access
	if s.publicURL != "" {
		public, ok := parseSite(s.publicURL)
		if !ok {
			return access, errors.New("--public-url must look like https://ops.example.com/servescope, without credentials or a query")
		}
		access.PublicURL = public
	}
	for _, text := range s.embedOrigins {
		origin, ok := parseSite(text)
		if !ok || origin.Path != "" {
			return access, errors.New("--embed-origin must look like https://portal.example.com: one site, without a path or a wildcard")
		}
		access.EmbedOrigins = append(access.EmbedOrigins, origin.String())
	}
	return access, nil
}

// parseSite writes a URL as browsers write an origin: in lower case, without the default port.
func parseSite(text string) (url.URL, bool) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil {
		return url.URL{}, false
	}
	defaultPort, isWeb := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	site := url.URL{Scheme: u.Scheme, Host: strings.TrimSuffix(strings.ToLower(u.Host), defaultPort), Path: strings.TrimRight(u.Path, "/")}
	// The host goes into a Content-Security-Policy, where these characters have a meaning.
	return site, isWeb && site.Host != "" && !strings.ContainsAny(site.Host, "*;,'") && u.User == nil && u.RawQuery == ""
}
