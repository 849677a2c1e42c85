package handlers_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"servescope/collector"
	"servescope/collector/archive"
	"servescope/collector/cacheroute"
	"servescope/collector/discovery"
	"servescope/collector/engine"
	"servescope/collector/exporter"
	"servescope/collector/finding"
	"servescope/collector/history"
	"servescope/collector/host"
	"servescope/collector/intake"
	"servescope/collector/journal"
	"servescope/collector/replay"
	"servescope/collector/run/library"
	"servescope/collector/source"
	"servescope/collector/trace/otlp"
	"servescope/collector/upstream"
	"servescope/handlers"
	"servescope/handlers/consoletest"
	"servescope/views/browsertest"
)

func TestMain(m *testing.M) {
	consoletest.SetParallelism(2)
	// Browsers trust a loopback address as they do HTTPS, but not a name that leads to it.
	browsertest.Main(m, browsertest.Flag("host-resolver-rules", "MAP console.test 127.0.0.1"), browsertest.Flag("no-proxy-server", true))
}

// poll is the default interval, for which the default thresholds are given.
const poll = 3 * time.Second

// epoch is where every console's clock starts.
var epoch = time.Date(2026, 3, 14, 12, 0, 0, 0, time.UTC)

// console is the real loop, sources, stores and routes, on a clock that stands still between steps.
// Its methods end the test when they fail.
type console struct {
	consoletest.Client
	settings
	log consoletest.Log

	elapsed atomic.Int64
	routes  atomic.Pointer[http.Handler]
	// These belong to the present run.
	config  handlers.Config
	loop    *collector.Collector
	closers []io.Closer
}

// settings stand for the flags, and are read at each start.
type settings struct {
	proxies, agents              []string
	alertmanagers, webhooks      []string
	engines                      []source.Target
	scheduler, targets, template string
	proxyID, schedulerListPath   string
	moreSources                  []source.Source
	moreSinks                    []source.Sink
	showOwnMachine, demo         bool
	access                       handlers.Access
	dataDir                      string
	retention                    time.Duration
	// thresholds is the text of a thresholds file. Empty means the defaults.
	thresholds string
}

// newConsole returns a console that watches nothing and has not started.
func newConsole(t *testing.T) *console {
	c := &console{settings: settings{dataDir: t.TempDir(), retention: 7 * 24 * time.Hour, schedulerListPath: cacheroute.DefaultProxyListPath}}
	t.Cleanup(c.stop)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*c.routes.Load()).ServeHTTP(w, r) }))
	t.Cleanup(server.Close)
	c.Client = consoletest.Client{T: t, URL: server.URL}
	return c
}

// start returns a running console without sources.
func start(t *testing.T) *console {
	t.Helper()
	return newConsole(t).start()
}

func (c *console) now() time.Time { return epoch.Add(time.Duration(c.elapsed.Load())) }

// unixNow is the time as the JSON routes write it.
func (c *console) unixNow() float64 { return float64(c.now().UnixMilli()) / 1000 }

// advance moves the clock without a poll, as a slow reply or a stopped console does.
func (c *console) advance(d time.Duration) { c.elapsed.Add(int64(d)) }

// step moves the clock to the next poll, and runs that round to its end.
func (c *console) step() { c.stepWithin(c.T.Context()) }

func (c *console) stepWithin(ctx context.Context) {
	c.advance(poll - time.Duration(c.elapsed.Load())%poll)
	c.loop.Step(ctx)
	c.deliverAlerts(ctx)
}

// run steps until so much time has passed, and calls each of checks after every step.
func (c *console) run(length time.Duration, checks ...func()) {
	c.T.Helper()
	for end := c.now().Add(length); c.now().Before(end); {
		c.step()
		for _, check := range checks {
			check()
		}
	}
}

// start opens the stores, connects everything as the program does, and runs the first round.
func (c *console) start() *console {
	t := c.T
	t.Helper()
	log, thresholds := slog.New(slog.NewTextHandler(&c.log, nil)), finding.Defaults(poll)
	if c.thresholds != "" {
		path := filepath.Join(t.TempDir(), "thresholds.yaml")
		writeFile(t, path, c.thresholds)
		thresholds = must(finding.ReadThresholds(path, poll))(t)
	}
	c.config = handlers.Config{
		Retention: c.retention, Thresholds: thresholds, Assessor: finding.NewAssessor(thresholds), Access: c.access, Demo: c.demo, Log: log, Now: c.now,
		Storage: "History is kept in a test's folder.", ProxyUI: handlers.ProxyUI{SchedulerListPath: c.schedulerListPath, Poll: poll},
	}
	c.openStores()

	events, previous := journal.NewSink(t.Context(), c.config.Archive, c.retention, c.now())
	pages := replay.NewSink(c.config.Archive, replay.Limits{Poll: poll, Retention: c.retention, Bytes: 2 << 30})
	learnt := must(archive.OpenBaselines(t.Context(), filepath.Join(c.dataDir, archive.BaselinesFile)))(t)
	c.closers = append(c.closers, learnt)
	baselines := must(c.config.Assessor.KeepBaselines(t.Context(), learnt))(t)
	options := collector.Options{
		Discoverers: c.discoverers(), Sources: c.sources(), Assessor: c.config.Assessor, Previous: previous,
		Sinks:    append([]source.Sink{history.NewSink(c.config.History), events, pages, baselines}, c.moreSinks...),
		Warnings: []func() []string{events.Warnings, c.config.History.Warnings},
		Interval: poll, Retention: c.retention, Now: c.now, Log: log,
	}
	options.Assessor.Resume(previous.Findings)
	c.connectAlerts(&options)
	c.loop = collector.New(options)
	c.loop.Step(t.Context())

	c.config.Snapshot = c.loop.Snapshot
	c.routes.Store(new(http.Handler(handlers.New(c.config))))
	return c
}

// stop closes the stores. A start after it is a restart on the same data folder and at the same URL.
func (c *console) stop() {
	var err error
	for _, closer := range slices.Backward(c.closers) {
		err = errors.Join(err, closer.Close())
	}
	if c.closers = nil; err != nil {
		c.T.Errorf("stopping: %v", err)
	}
}

// restart stops the console, and starts it again after a while.
func (c *console) restart(after time.Duration) {
	c.T.Helper()
	c.stop()
	c.advance(after)
	c.start()
}

// intercept gives the requests for one path to handle, until the next start.
func (c *console) intercept(path string, handle func(w http.ResponseWriter, r *http.Request, routes http.Handler)) {
	routes := *c.routes.Load()
	c.routes.Store(new(http.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == path {
			handle(w, r, routes)
		} else {
			routes.ServeHTTP(w, r)
		}
	}))))
}

func (c *console) openStores() {
	t, config := c.T, &c.config
	t.Helper()
	config.Archive = must(archive.Open(t.Context(), filepath.Join(c.dataDir, archive.File)))(t)
	config.History = must(history.Open(filepath.Join(c.dataDir, "history"), history.Limits{Retention: c.retention}, slog.New(slog.DiscardHandler)))(t)
	config.Traces = must(archive.OpenTraces(t.Context(), filepath.Join(c.dataDir, archive.TracesFolder)))(t)
	config.Runs = must(library.Open(t.Context(), filepath.Join(c.dataDir, archive.RunsFolder)))(t)
	c.closers = append(c.closers, config.Archive, config.History, config.Traces, config.Runs)
	config.Receiver = otlp.NewReceiver(config.Traces, c.access.Allows)
	config.Intake = intake.Intake{
		Kinds: []intake.Kind{intake.Runs(config.Runs, config.Thresholds), intake.Traces(config.Traces)},
		Spool: filepath.Join(c.dataDir, "incoming-uploads"),
	}
}

type closerFunc func()

func (f closerFunc) Close() error { f(); return nil }

func (c *console) sources() []source.Source {
	t := c.T
	t.Helper()
	client, machine := upstream.NewClient(), host.New(consoletest.OwnMachine(t))
	c.closers = append(c.closers, closerFunc(client.Close), machine)
	reach := func(address string) cacheroute.Config {
		return cacheroute.Config{
			Address: must(upstream.ParseAddress(address))(t), Client: client, Timeout: consoletest.Timeout,
			ProxyID: c.proxyID, ProxyListPath: c.schedulerListPath, Now: c.now,
		}
	}
	var proxies []*cacheroute.Proxy
	for _, address := range c.proxies {
		proxies = append(proxies, cacheroute.NewProxy(reach(address)))
	}
	var scheduler *cacheroute.Scheduler
	if c.scheduler != "" {
		scheduler = cacheroute.NewScheduler(reach(c.scheduler))
	}
	return append([]source.Source{
		cacheroute.NewSource(proxies, scheduler), host.NewSource(machine, c.showOwnMachine, c.now),
		engine.NewScraper(engine.Config{Interval: poll, Now: c.now, Polled: true}), cacheroute.NewAgentSource(client, c.now),
		exporter.NewSource(client, poll, c.now),
	}, c.moreSources...)
}

func (c *console) discoverers() (all []source.Discoverer) {
	t := c.T
	t.Helper()
	static := discovery.Static(slices.Clone(c.engines))
	for _, address := range c.agents {
		static = append(static, source.Target{Kind: source.Agent, Address: must(upstream.ParseAddress(address))(t)})
	}
	if len(static) > 0 {
		all = append(all, static)
	}
	if c.targets != "" {
		all = append(all, discovery.NewFile(c.targets, c.now))
	}
	if c.template != "" {
		all = append(all, must(discovery.NewTemplate(c.template))(t))
	}
	return all
}

// watchEngine is the flag --engine.
func (c *console) watchEngine(roleAndURL string) {
	c.T.Helper()
	c.engines = append(c.engines, must(discovery.ParseEngine(roleAndURL))(c.T))
}

// writeTargets writes the targets file, and watches it from the next start.
func (c *console) writeTargets(text string) {
	c.T.Helper()
	c.targets = cmp.Or(c.targets, filepath.Join(c.T.TempDir(), "targets.yml"))
	writeFile(c.T, c.targets, text)
}
