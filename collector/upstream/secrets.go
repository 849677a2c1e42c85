package upstream

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// minSecretBytes keeps a value such as the tenant "1" from being hidden in every number.
const minSecretBytes = 4

// secretParts returns the host and the segments of the path, if the whole URL is secret.
func (a Address) secretParts() []string {
	if a.alias == "" {
		return nil
	}
	return slices.Concat([]string{a.url.Host, a.url.Hostname()}, strings.Split(a.url.Path, "/"), strings.Split(a.url.EscapedPath(), "/"))
}

// redactedError is an error whose text has no secret. Its cause's may have.
type redactedError struct {
	text  string
	cause error
}

func (e redactedError) Error() string { return e.text }
func (e redactedError) Unwrap() error { return e.cause }

// withoutSecretURL hides the parts of a secret URL. Errors of the network and of TLS name its host, and the error for
// a reply that is not HTTP quotes that reply, which may echo the path.
func withoutSecretURL(to Address, err error) error {
	if to.alias == "" {
		return err
	}
	return redactedError{redactor(secretsSent(to, nil, nil))(err.Error()), err}
}

// secretsSent returns the secret parts of the operator's URL, and the values of the headers that were sent besides our own.
func secretsSent(to Address, own http.Header, sent *http.Request) []string {
	secrets := to.secretParts()
	for pair := range strings.SplitSeq(to.givenQuery, "&") {
		value := pair[strings.Index(pair, "=")+1:]
		decoded, _ := url.QueryUnescape(value) // if it cannot be decoded, it can only be quoted as it is
		secrets = append(secrets, value, decoded)
	}
	if sent == nil {
		return secrets
	}
	for name, values := range sent.Header {
		if own[name] == nil {
			secrets = append(secrets, values...)
		}
	}
	_, credentials, _ := strings.Cut(sent.Header.Get("Authorization"), " ")
	_, password, _ := sent.BasicAuth()
	return append(secrets, credentials, password)
}

func redactor(secrets []string) func(string) string {
	// The longest goes first, since one secret may contain another.
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, secret := range secrets {
		if len(secret) >= minSecretBytes {
			pairs = append(pairs, secret, "<secret>")
		}
	}
	return strings.NewReplacer(pairs...).Replace
}
