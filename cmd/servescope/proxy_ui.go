package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// proxyUIVariables are those of CacheRoute's own Proxy UI that stand for a flag. They count only
// where neither the flag nor its own variable is set.
var proxyUIVariables = map[string]struct{ name, unit string }{
	"proxy":     {"PROXY_UI_PROXY_CP_URL", ""},
	"scheduler": {"PROXY_UI_SCHEDULER_CP_URL", ""},
	"listen":    {"PROXY_UI_LISTEN", ""},
	"poll":      {"PROXY_UI_POLL_INTERVAL_MS", "ms"},
}

// readProxyUIEnvironment lets servescope start in that UI's place, with its environment.
func (s *settings) readProxyUIEnvironment(flags *pflag.FlagSet) error {
	if s.demo > 0 {
		return nil
	}
	hadSources := s.hasSources()
	for flag, variable := range proxyUIVariables {
		if text := strings.TrimSpace(os.Getenv(variable.name)); text != "" && !flags.Changed(flag) {
			if err := flags.Set(flag, text+variable.unit); err != nil {
				return fmt.Errorf("%s: %w", variable.name, err)
			}
		}
	}
	// That UI takes the default port for whichever of its two addresses is not given.
	if !hadSources && s.hasSources() {
		s.scheduler = cmp.Or(s.scheduler, s.guessedScheduler)
		if len(s.proxies) == 0 {
			s.proxies = []string{s.guessedProxy}
		}
	}

	s.proxyID = strings.TrimSpace(cmp.Or(os.Getenv("PROXY_UI_PROXY_ID"), os.Getenv("PROXY_ID")))
	if path := os.Getenv("PROXY_UI_SCHEDULER_PROXY_LIST_PATH"); path != "" {
		s.schedulerListPath = "/" + strings.TrimLeft(path, "/")
	}
	if text := strings.TrimSpace(os.Getenv("PROXY_UI_REQUEST_TIMEOUT_S")); text != "" {
		var err error
		if s.requestTimeout, err = time.ParseDuration(text + "s"); err != nil || s.requestTimeout <= 0 {
			return fmt.Errorf("PROXY_UI_REQUEST_TIMEOUT_S: %q is not a number of seconds above 0", text)
		}
	}
	return nil
}
