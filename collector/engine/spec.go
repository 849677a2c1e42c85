package engine

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"servescope/collector/fleet"
	"servescope/collector/upstream"
)

const (
	metricsPath  = "/metrics"
	tensorRTPath = "/prometheus/metrics"
)

// Spec is a target as the operator gave it.
type Spec struct {
	// Owner is the Instance that the target belongs to, if that is known.
	Owner fleet.Owner

	// given is the address as written, and page is where its metrics should be.
	given, page upstream.Address
	query       string
	role        fleet.Role
	mirrorOf    string
	offload     *bool
	agent       bool
}

var rolePrefix = regexp.MustCompile(`^\s*([\w-]+)\s*=`)

// ParseSpec reads "[ROLE=]URL". The URL may be a host:port, a base URL, an OpenAI /v1 URL or the
// metrics page itself.
func ParseSpec(text string) (Spec, error) {
	var role fleet.Role
	if match := rolePrefix.FindStringSubmatch(text); match != nil {
		var err error
		if role, err = parseRole(match[1]); err != nil {
			return Spec{}, err
		}
		text = text[len(match[0]):]
	}
	given, err := upstream.ParseAddress(text)
	if err != nil {
		return Spec{}, err
	}
	_, query, _ := strings.Cut(strings.TrimSpace(text), "?")
	spec := Spec{given: given, page: given, query: query, role: role}
	if !strings.HasSuffix(given.Path(), metricsPath) {
		base, _, _ := strings.Cut(given.Path()+"/", "/v1/")
		spec.page = given.WithPath(strings.TrimSuffix(base, "/") + metricsPath)
	}
	return spec, nil
}

// key is the same for all the ways to write one endpoint. A gateway may pick the engine by the
// query, so that is part of it.
func (s Spec) key() string {
	return s.base().String() + "?" + s.query
}

// base is the address of the server, above its metrics routes.
func (s Spec) base() upstream.Address {
	path, ok := strings.CutSuffix(s.page.Path(), tensorRTPath)
	if !ok {
		path = strings.TrimSuffix(path, metricsPath)
	}
	return s.page.WithPath(path)
}

func parseRole(word string) (fleet.Role, error) {
	word = strings.TrimSpace(word)
	role, ok := roleWords[strings.ToLower(word)]
	if !ok && word != "" {
		return "", fmt.Errorf("unknown role %q: use prefill, decode, both, encode or router", word)
	}
	return role, nil
}

// Template makes a target out of an Instance's registered host and port.
type Template struct{ text string }

var (
	// The host fills the whole host part, or begins or ends it, and is nowhere else.
	templateShape = regexp.MustCompile(`^([\w-]+\s*=\s*)?(\w+://)?([^/?#{}]*@)?[\w.-]*\{host\}[\w.-]*(:(\d+|\{port\}))?([/?]([^{}]|\{port\})*)?$`)
	plainHostName = regexp.MustCompile(`^\w[\w.-]{0,252}$`)
)

// ParseTemplate reads "[ROLE=]URL" with {host} for the host and, if wanted, {port} for the port.
func ParseTemplate(text string) (Template, error) {
	t := Template{strings.TrimSpace(text)}
	if !templateShape.MatchString(t.text) {
		return Template{}, errors.New("expected a URL with {host} as its host, such as http://{host}:8000 or http://{host}:{port}")
	}
	if _, err := t.Expand("host", 1); err != nil {
		return Template{}, err
	}
	return t, nil
}

// Expand returns the target for a registered address. Anyone who can register chooses that text,
// so only a plain host name or IP address is taken.
func (t Template) Expand(host string, port int) (Spec, error) {
	ip, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(host, "["), "]"))
	switch {
	case err == nil && ip.Is6() && ip.Zone() == "":
		host = "[" + ip.String() + "]"
	case !plainHostName.MatchString(host):
		return Spec{}, fmt.Errorf("the registered host %.80q is not a plain host name or IP address", host)
	}
	if strings.Contains(t.text, "{port}") && (port < 1 || port > 65535) {
		return Spec{}, fmt.Errorf("the registered port %d is not between 1 and 65535", port)
	}
	return ParseSpec(strings.NewReplacer("{host}", host, "{port}", strconv.Itoa(port)).Replace(t.text))
}
