// Package handlers is servescope's HTTP surface. A handler reads the request, asks once and renders;
// none waits on a Proxy or an engine.
package handlers

import (
	"log/slog"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"

	"servescope/assets"
	"servescope/collector/archive"
	"servescope/collector/finding"
	"servescope/collector/fleet"
	"servescope/collector/history"
	"servescope/collector/intake"
	"servescope/collector/notify"
	"servescope/collector/promsource"
	"servescope/collector/replay"
	"servescope/collector/run/library"
)

// Config is what the routes read from.
type Config struct {
	Snapshot  func() *fleet.Snapshot
	History   *history.Store
	Archive   *archive.Archive
	Retention time.Duration
	// Past supplies the times of which History and Archive have no record. It may be nil.
	Past *promsource.Past
	// Thresholds judge imports as they do the live fleet.
	Thresholds *finding.Thresholds
	// Assessor is told when an operator accepts a new normal.
	Assessor *finding.Assessor
	// Notifier is nil if findings are sent nowhere.
	Notifier *notify.Notifier
	Tracing
	Intake  intake.Intake
	Runs    *library.Library
	Access  Access
	ProxyUI ProxyUI
	// Storage says where history is kept and for how long, as a sentence.
	Storage string
	Demo    bool
	Version string
	Log     *slog.Logger
	// Now is the clock that dates the Snapshots. Nil means time.Now.
	Now func() time.Time
}

type server struct {
	Config
	player *replay.Player
	queues workQueues
	cache  renderCache[*document]
	// These take a pass over the fleet, and do not change with a search.
	heatmaps   renderCache[heatmapData]
	topologies renderCache[topologyGraph]
	// runCharts outlives Snapshots: its keys name the revisions of the runs.
	runCharts renderCache[*document]
}

// New returns the console's routes.
func New(config Config) *echo.Echo {
	if config.Now == nil {
		config.Now = time.Now
	}
	s := &server{Config: config, player: replay.NewPlayer(config.Archive), queues: newWorkQueues(config.Past != nil || config.History != nil && config.History.Status().Remote)}
	e := echo.New()
	e.HTTPErrorHandler = s.handleError
	e.Pre(config.Access.stripPrefix)
	e.Use(middleware.RecoverWithConfig(middleware.RecoverConfig{DisablePrintStack: true, DisableErrorHandler: true}))
	e.Use(config.Access.browserRules, s.noteDeniedExports, config.Access.guard)

	get := func(path string, handler echo.HandlerFunc) {
		e.Match([]string{http.MethodGet, http.MethodHead}, path, handler)
	}
	get("/healthz", func(c echo.Context) error { return c.JSON(http.StatusOK, map[string]bool{"ok": true}) })
	for _, asset := range assets.All {
		get(asset.Path, serveAsset(asset))
	}
	for path, render := range map[string]renderer{
		"/":                    html(s.overviewPage),
		"/instances/*":         html(s.instancePage),
		"/findings":            html(s.findingsPage),
		"/api/v1/findings":     asJSON(s.findingsJSON),
		reportPath:             s.reportFile,
		"/api/v1/status":       asJSON(statusJSON),
		"/api/v1/events":       asJSON(s.eventsJSON),
		"/models":              html(s.modelsPage),
		"/models/*":            html(s.modelPage),
		"/api/v1/models":       asJSON(modelsJSON),
		"/engines":             html(s.enginesPage),
		"/api/v1/engines":      asJSON(s.enginesJSON),
		"/fragments/:panel":    s.fragment,
		"/embed/:panel":        html(s.framedPanel),
		"/share/:panel":        html(s.sharePage),
		"/charts/:file":        s.chartFile,
		"/api/v1/instances":    asJSON(instancesJSON),
		"/api/v1/history":      asJSON(s.historyJSON),
		"/api/v1/diagnostics":  asJSON(s.diagnosticsJSON),
		"/api/config":          asJSON(s.proxyUIConfig),
		"/api/proxy/:route":    asJSON(relayProxy),
		"/api/scheduler/proxy": asJSON(s.relayRegistration),
		"/metrics":             s.metrics,
		"/api/v1/raw":          rawReply,
	} {
		get(path, s.perSnapshot(render))
	}
	for typed, screen := range map[string]string{
		"/instances": "/", "/findings/": "/findings", "/engines/": "/engines", "/runs/": "/runs", "/traces/": "/traces", "/alerts/": "/alerts",
	} {
		get(typed, s.direct(func(_ echo.Context, r *request) error { return seeOther(r.URL(screen)) }))
	}
	e.POST("/imports", s.direct(s.importForm))
	e.POST("/api/v1/imports", s.direct(s.importJSON))
	e.POST("/baselines/accept", s.direct(s.acceptNewNormalForm))
	e.POST("/api/v1/baselines/accept", s.direct(s.acceptNewNormalJSON))
	s.routeAlerts(e, get)
	s.routeRuns(e, get)
	s.routeTraces(e, get)
	return e
}

func serveAsset(asset assets.Asset) echo.HandlerFunc {
	doc := newDocument(asset.ContentType, asset.Body)
	return func(c echo.Context) error {
		c.Response().Header().Set(echo.HeaderCacheControl, "public, max-age=31536000, immutable")
		return doc.send(c, http.StatusOK)
	}
}
