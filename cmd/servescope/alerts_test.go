package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/handlers/consoletest"
)

func waitForStory(t *testing.T, webhook *consoletest.Receiver, want string) {
	t.Helper()
	eventually(t, func() string {
		if got := webhook.Story(); got != want {
			return fmt.Sprintf("the webhook was told %q, want %q", got, want)
		}
		return ""
	})
}

func TestAfterAKillNoMessageIsRepeatedOrForgotten(t *testing.T) {
	t.Parallel()
	proxy, webhook, dir := fake.NewProxy(t, silent("a"), atCPU("b", 1), atCPU("c", 1)), consoletest.NewReceiver(t), t.TempDir()
	args := []string{"--proxy", proxy.Address, "--webhook", webhook.URL + "/hook-secret", "--data-dir", dir, "--public-url", "https://ops.example/scope"}
	c := startProcess(t, args...)
	waitForStory(t, webhook, "began instance_stale a")
	wantPhrases(t, webhook.Changes()[0].URL, "https://ops.example/scope/instances/?at=")

	webhook.Refuse(http.StatusServiceUnavailable)
	proxy.Set(silent("a"), silent("b"), atCPU("c", 1))
	c.waitForText("/alerts", "Not delivered", "503")
	c.stop()

	webhook.Break(nil)
	c = startProcess(t, args...)
	waitForStory(t, webhook, "began instance_stale a, began instance_stale b")
	proxy.Set(atCPU("a", 1), silent("b"), atCPU("c", 1))
	waitForStory(t, webhook, "began instance_stale a, began instance_stale b, ended instance_stale a")
	c.stop()
	for _, path := range must(filepath.Glob(filepath.Join(dir, "*.db*")))(t) {
		wantNoPhrases(t, string(must(os.ReadFile(path))(t)), "hook-secret")
	}
}

func TestReceiversGetTheirCredentialsAndAWebhooksURLIsNeverShown(t *testing.T) {
	t.Parallel()
	receiver, config, refused := consoletest.NewReceiver(t), filepath.Join(t.TempDir(), "http.yaml"), fake.RefusedAddress(t)
	receiver.Break(func(w http.ResponseWriter, r *http.Request, _ string) bool {
		allowed := r.Header.Get("Authorization") == "Bearer hunter" && (r.URL.Path == "/am/api/v2/alerts" || r.URL.Path == "/hook-secret/")
		if !allowed {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return !allowed
	})
	writeFile(t, config, fmt.Sprintf("- {prefix: %q, bearer_token: hunter}\n", receiver.URL))
	c := start(t, "--proxy", fake.NewProxy(t, silent("a")).Address, "--http-config", config, "--alertmanager", receiver.URL+"/am/",
		"--webhook", receiver.URL+"/hook-secret/", "--webhook", "http://"+refused+"/hook-secret?key=hook-secret")
	c.waitForText("/alerts", "/am up", "Webhook 1 up", "Webhook 2: connection refused")
	c.waitForText("/", "Alerts are not being delivered")
	wantNoPhrases(t, c.Body("/")+c.Body("/alerts")+c.Body("/metrics")+c.Body("/api/v1/diagnostics")+c.log.String(), "hook-secret", "hunter", refused)

	_, err := launch(t, testSettings(t), "--webhook", "hooks.example/hook-secret")
	if err == nil || !strings.Contains(err.Error(), "--webhook") || strings.Contains(err.Error(), "hook-secret") {
		t.Errorf("a webhook without a scheme gives the error %v", err)
	}
}
