package engine

import (
	"strings"
	"testing"
)

func TestParseSpecRefuses(t *testing.T) {
	for text, cause := range map[string]string{
		"prefil=host:8000": `unknown role "prefil"`, "decode=": "not an address", "ftp://host": "scheme", "host:99999": "port",
	} {
		if _, err := ParseSpec(text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("ParseSpec(%q) = %v, want %q", text, err, cause)
		}
	}
}

func TestTemplateExpands(t *testing.T) {
	for _, c := range [][3]string{
		{"http://{host}:8000", "gpu-1.lan", "http://gpu-1.lan:8000/metrics"},
		{"decode={host}:{port}", "::1", "http://[::1]:9000/metrics"},
		{"https://u:p@{host}.svc/e/{port}/v1", "a", "https://a.svc/e/9000/metrics"},
	} {
		template, err := ParseTemplate(c[0])
		if err != nil {
			t.Fatal(err)
		}
		spec, err := template.Expand(c[1], 9000)
		wantEqual(t, "error", err, nil)
		wantEqual(t, c[0], spec.page.String(), c[2])
	}
}

func TestARegisteredHostIsOnlyEverAHost(t *testing.T) {
	template, _ := ParseTemplate("http://{host}:{port}")
	for _, host := range []string{"", "a/b", "a:1", "u@a", "a?", "a#", "a b", "a\n", "decode=a", "{port}", "fe80::1%x", "[a]", `a\b`} {
		if spec, err := template.Expand(host, 8000); err == nil {
			t.Errorf("host %q gave %s", host, spec.page)
		}
	}
	if _, err := template.Expand("a", 0); err == nil {
		t.Error("port 0 was accepted")
	}
	for _, text := range []string{"http://a:8000", "http://a/{host}", "http://{host}@a", "http://{hostname}", "ftp://{host}"} {
		if _, err := ParseTemplate(text); err == nil {
			t.Errorf("template %q was accepted", text)
		}
	}
}
