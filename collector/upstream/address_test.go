package upstream

import (
	"strings"
	"testing"
)

func TestParseAddressAcceptsCommonForms(t *testing.T) {
	for text, want := range map[string]string{
		"proxy:8002":                    "http://proxy:8002",
		"HTTP://Proxy:8002//":           "http://proxy:8002",
		"[::1]:8002/":                   "http://[::1]:8002",
		"https://gateway/pool/a/#top":   "https://gateway/pool/a",
		"ops:secret@proxy:8002":         "http://proxy:8002",
		"http://ops:se@cret@proxy:8002": "http://proxy:8002",
		"http://proxy:8002/?key=secret": "http://proxy:8002",
	} {
		if got, err := ParseAddress(text); err != nil || got.String() != want {
			t.Errorf("ParseAddress(%q) = %s, %v, want %s", text, got, err, want)
		}
	}
}

func TestBadAddressesAreRefusedWithoutBeingQuoted(t *testing.T) {
	for text, want := range map[string]string{
		"":                               "host:port",
		":8002":                          "host:port",
		"8002":                           "host:port",
		"ops:secret@proxy:port":          "host:port",
		"ops:secret@proxy:0":             "between 1 and 65535",
		"proxy:65536":                    "between 1 and 65535",
		"ftp://ops:secret@proxy":         "use http or https",
		"http://ops:12/secret@proxy:802": "percent-encode",
		"ops:12#secret@proxy:8002":       "percent-encode",
		"ops:?secret@proxy:8002":         "percent-encode",
	} {
		got, err := ParseAddress(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("ParseAddress(%q) = %s, %v, want an error with %q", text, got, err, want)
		}
	}
}

func TestASecretAddressIsRequestedAsGivenAndNeverPrinted(t *testing.T) {
	for _, text := range []string{"https://secret.example/hooks/a%2Fb/", "https://secret.example/webhook/id@secret/x?sig=secret"} {
		if got, err := ParseSecretAddress(text, "Webhook"); err != nil || got.String() != "Webhook" || got.url.String() != text {
			t.Errorf("ParseSecretAddress(%q) = %s for %s, %v", text, got, &got.url, err)
		}
	}
	for _, text := range []string{"", "secret.example/hook", "secret://host/hook", "https://ops:12/secret@host", "https://secret:port/hook"} {
		if _, err := ParseSecretAddress(text, "Webhook"); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("ParseSecretAddress(%q) gives the error %v", text, err)
		}
	}
}
