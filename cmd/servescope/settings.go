package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/alecthomas/units"
	"github.com/prometheus/common/model"
	"github.com/spf13/pflag"

	"servescope/cmd/internal/program"
	"servescope/collector/cacheroute"
	"servescope/collector/demo"
	"servescope/collector/finding"
	"servescope/collector/host"
	"servescope/handlers"
)

const (
	minPoll          = 200 * time.Millisecond
	maxDemoInstances = 10_000
)

// settings are the flags. Addresses stay text until they are used, because a flag's own error would
// quote them, password and all.
type settings struct {
	listen        string
	dataDir       string
	poll          time.Duration
	retention     duration
	retentionSize byteSize
	remote        remoteSettings
	alerts        alertSettings
	demo          int
	thresholds    string
	// firstPage is the path that the announced URL leads to.
	firstPage string

	proxies        []string
	scheduler      string
	engines        []string
	agents         []string
	exporters      []string
	targets        string
	engineTemplate string
	proxyLogs      []string
	otlpListen     string

	prometheus, prometheusSelector string
	httpConfig                     string
	kubernetes                     kubernetesSettings
	// These three have no flag. They come from the variables of CacheRoute's own UI.
	proxyID, schedulerListPath string
	requestTimeout             time.Duration
	// guessedProxy and guessedScheduler are tried when no source is given.
	guessedProxy, guessedScheduler string
	host                           host.Config

	access       handlers.Access
	publicURL    string
	embedOrigins []string
}

func defaultSettings() *settings {
	home, _ := os.UserHomeDir() // without one, the default is relative to the working folder
	return &settings{
		listen:            "127.0.0.1:8202",
		dataDir:           filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(home, ".local", "state")), "servescope"),
		firstPage:         "/",
		poll:              3 * time.Second,
		retention:         duration{model.Duration(7 * 24 * time.Hour)},
		retentionSize:     byteSize{10 * units.GiB},
		schedulerListPath: cacheroute.DefaultProxyListPath,
		guessedProxy:      "127.0.0.1:8002",
		guessedScheduler:  "127.0.0.1:7002",
	}
}

func (s *settings) register(flags *pflag.FlagSet) {
	flags.SortFlags = false
	s.registerStore(flags)
	s.kubernetes.register(flags)
	flags.StringArrayVar(&s.proxies, "proxy", nil, "`URL` or host:port of a CacheRoute Proxy's control plane (repeats)")
	flags.StringVar(&s.scheduler, "scheduler", "", "`URL` or host:port of the CacheRoute Scheduler's control plane")
	flags.StringArrayVar(&s.engines, "engine", nil, "an engine to scrape, as `[ROLE=]URL` or host:port (repeats)")
	flags.StringArrayVar(&s.agents, "agent", nil, "`URL` or host:port of a host's resource agent (repeats)")
	flags.StringArrayVar(&s.exporters, "exporter", nil, "`URL` or host:port of dcgm-exporter, AMD's exporter, node_exporter or cAdvisor (repeats)")
	flags.StringVar(&s.targets, "targets", "", "Prometheus file_sd `file` of engines, agents and exporters, in JSON or YAML, read again when it changes")
	flags.StringVar(&s.engineTemplate, "engine-template", "", "scrape every Instance of the Proxies at this `URL`, such as 'http://{host}:8000'")
	flags.StringVar(&s.otlpListen, "otlp-listen", "", "`address` on which to take OTLP traces over gRPC, such as 127.0.0.1:4317")
	flags.StringArrayVar(&s.proxyLogs, "proxy-log", nil, "a CacheRoute Proxy's log `file`, followed for its requests' times and failures (repeats)")
	flags.IntVar(&s.demo, "demo", 0, "watch a simulated fleet of `N` Instances")
	flags.Lookup("demo").NoOptDefVal = "12"
	flags.DurationVar(&s.poll, "poll", s.poll, "time between reads of each source, 200ms at least")
	flags.StringVar(&s.thresholds, "thresholds", s.thresholds, "YAML `file` that changes the thresholds of findings, or disables rules")
	s.alerts.register(flags)

	flags.StringVar(&s.listen, "listen", s.listen, "`address` to serve on")
	flags.Var(program.Text(&s.access.Token), "token", "demand this `secret`, as a Bearer token or the Basic password")
	flags.BoolVar(&s.access.Open, "no-auth", false, "serve beyond loopback without a token")

	flags.StringVar(&s.publicURL, "public-url", "", "`URL` at which browsers reach the console through a reverse proxy; it may have a path")
	flags.StringArrayVar(&s.embedOrigins, "embed-origin", nil, "`origin` that may frame and fetch panels, such as https://portal.example.com (repeats)")

	flags.Var(program.Text(&s.dataDir), "data-dir", "`folder` for history and the archive")
	flags.Var(&s.retention, "retention", "how long history and live requests are kept")
	flags.Var(&s.retentionSize, "retention-size", "how large the data folder may grow, apart from imports")
	s.remote.register(flags)
}

// hasSources leaves out --engine-template, which only follows a Proxy, even one on the default port.
func (s *settings) hasSources() bool {
	return len(s.proxies) > 0 || s.scheduler != "" || len(s.engines) > 0 || len(s.agents) > 0 || s.targets != "" ||
		s.otlpListen != "" || len(s.proxyLogs) > 0 || len(s.exporters) > 0 || s.prometheus != "" || s.kubernetes.isOn()
}

func (s *settings) validate() error {
	badListen := s.access.Rule().CheckListen("--listen", s.listen)
	if badListen == nil && s.otlpListen != "" {
		badListen = s.access.Rule().CheckListen("--otlp-listen", s.otlpListen)
	}
	switch {
	case badListen != nil:
		return badListen
	case s.poll < minPoll:
		return fmt.Errorf("--poll must be at least %s", minPoll)
	case s.retention.Duration <= 0, s.retentionSize.Base2Bytes <= 0:
		return errors.New("--retention and --retention-size must be more than 0")
	case s.demo < 0 || s.demo > maxDemoInstances:
		return fmt.Errorf("--demo takes 1 to %d Instances", maxDemoInstances)
	case s.engineTemplate != "" && s.hasSources() && len(s.proxies) == 0:
		return errors.New("--engine-template needs a --proxy, whose Instances it scrapes")
	case s.prometheusSelector != "" && s.prometheus == "":
		return errors.New("--prometheus-selector needs a --prometheus")
	case s.demo > 0 && (s.hasSources() || s.engineTemplate != ""):
		return errors.New("--demo takes no other source, so that simulated data is never mixed with real data")
	}
	return nil
}

func (s *settings) readThresholds() (*finding.Thresholds, error) {
	if s.thresholds == "" && s.demo > 0 {
		return finding.ParseThresholds([]byte(demo.SLOs), s.poll)
	} else if s.thresholds == "" {
		return finding.Defaults(s.poll), nil
	}
	thresholds, err := finding.ReadThresholds(s.thresholds, s.poll)
	if err != nil {
		return nil, fmt.Errorf("--thresholds: %w", err)
	}
	return thresholds, nil
}

// duration is a flag that knows days, as in 7d.
type duration struct{ model.Duration }

// String keeps to days, where Prometheus would write 1w.
func (d *duration) String() string {
	const day = model.Duration(24 * time.Hour)
	if d.Duration%day == 0 {
		return fmt.Sprintf("%dd", d.Duration/day)
	}
	return d.Duration.String()
}

// byteSize is a flag such as 10GiB.
type byteSize struct{ units.Base2Bytes }

func (b *byteSize) Set(text string) error { return b.UnmarshalText([]byte(text)) }
func (*byteSize) Type() string            { return "size" }
