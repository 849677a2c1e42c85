package handlers_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"servescope/collector"
	"servescope/collector/archive"
	"servescope/collector/notify"
	"servescope/collector/upstream"
	"servescope/handlers"
	"servescope/handlers/consoletest"
)

func (c *console) connectAlerts(options *collector.Options) {
	t := c.T
	t.Helper()
	if len(c.alertmanagers)+len(c.webhooks) == 0 {
		return
	}
	store, client := must(archive.OpenAlerts(t.Context(), filepath.Join(c.dataDir, archive.AlertsFile)))(t), upstream.NewClient()
	c.closers = append(c.closers, store, closerFunc(client.Close))
	config := notify.Config{
		Client: client, Store: store, TimeToResume: c.config.Thresholds.TimeToResume(), Simulated: c.demo,
		Link: handlers.AlertLinks(c.URL), Describe: handlers.DescribeFinding, Now: c.now, Log: options.Log,
	}
	for _, address := range c.alertmanagers {
		config.Alertmanagers = append(config.Alertmanagers, must(upstream.ParseAddress(address))(t))
	}
	for i, address := range c.webhooks {
		config.Webhooks = append(config.Webhooks, must(upstream.ParseSecretAddress(address, fmt.Sprint("Webhook ", i+1)))(t))
	}
	c.config.Notifier = notify.New(t.Context(), config)
	options.Sinks, options.Warnings = append(options.Sinks, c.config.Notifier), append(options.Warnings, c.config.Notifier.Warnings)
}

func (c *console) deliverAlerts(ctx context.Context) {
	if c.config.Notifier != nil {
		c.config.Notifier.Deliver(ctx)
	}
}

// addWebhook is the flag --webhook, from the next start.
func (c *console) addWebhook() *consoletest.Receiver {
	receiver := consoletest.NewReceiver(c.T)
	c.webhooks = append(c.webhooks, receiver.URL+"/services/T0/B0/hook-secret")
	return receiver
}

// realAlertmanager is Debian's program, behind an address that outlasts its restarts.
type realAlertmanager struct {
	consoletest.Client
	// pager gets its notifications.
	pager *consoletest.Receiver
	dir   string
	// process is the URL of the running one.
	process atomic.Pointer[url.URL]
	stop    func()
}

const alertmanagerProgram = "prometheus-alertmanager"

// addAlertmanager starts one, which the console tells from its next start. Alertmanager is on the real
// clock, so the console's is set a little behind that, and may run for 10 minutes.
func (c *console) addAlertmanager() *realAlertmanager {
	t := c.T
	t.Helper()
	if _, err := exec.LookPath(alertmanagerProgram); err != nil && os.Getenv("CI") == "" {
		t.Skipf("this test needs %s, which is not installed", alertmanagerProgram)
	}
	a := &realAlertmanager{pager: consoletest.NewReceiver(t), dir: t.TempDir()}
	writeFile(t, filepath.Join(a.dir, "config.yml"), fmt.Sprintf(`
route: {receiver: pager, group_by: ["..."], group_wait: 0s, group_interval: 100ms}
receivers: [{name: pager, webhook_configs: [{url: %q}]}]`, a.pager.URL))
	front := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(a.process.Load()) },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
	t.Cleanup(front.Close)
	a.Client = consoletest.Client{T: t, URL: front.URL}
	a.start()
	c.alertmanagers = append(c.alertmanagers, a.URL)
	c.advance(time.Since(c.now().Add(10 * time.Minute)).Truncate(poll))
	return a
}

var listeningAt = regexp.MustCompile(`msg="Listening on" address=(\S+)`)

func (a *realAlertmanager) start() {
	t := a.T
	t.Helper()
	command := exec.CommandContext(t.Context(), alertmanagerProgram, "--config.file=config.yml", "--storage.path=data",
		"--web.listen-address=127.0.0.1:0", "--cluster.listen-address=")
	command.Dir = a.dir
	log := must(command.StderrPipe())(t)
	consoletest.Check(t, command.Start())
	a.stop = sync.OnceFunc(func() {
		a.process.Store(&url.URL{}) // another program may be given its port
		_ = command.Process.Signal(syscall.SIGTERM)
		_, _ = io.Copy(io.Discard, log)
		_ = command.Wait() // it may have been killed with the test
	})
	t.Cleanup(a.stop)
	var said string
	for lines := bufio.NewScanner(log); lines.Scan(); said += lines.Text() + "\n" {
		if address := listeningAt.FindStringSubmatch(lines.Text()); address != nil {
			a.process.Store(&url.URL{Scheme: "http", Host: address[1]})
			return
		}
	}
	t.Fatalf("%s did not start: %s", alertmanagerProgram, said)
}

type heldAlert struct {
	Labels, Annotations map[string]string
	GeneratorURL        string
	Status              struct{ State string }
}

// alerts returns those that fire, silenced or not.
func (a *realAlertmanager) alerts() (alerts []heldAlert) {
	a.T.Helper()
	a.Decode("/api/v2/alerts", &alerts)
	return alerts
}

// states sums the alerts up, as in "a warning active".
func (a *realAlertmanager) states() string {
	a.T.Helper()
	var states []string
	for _, alert := range a.alerts() {
		states = append(states, alert.Labels["place"]+" "+alert.Labels["severity"]+" "+alert.Status.State)
	}
	slices.Sort(states)
	return strings.Join(states, ", ")
}

// waitForPages returns once it has notified of just these, as in "firing a, resolved a".
func (a *realAlertmanager) waitForPages(want string) {
	a.T.Helper()
	type notification struct {
		Status       string
		CommonLabels map[string]string
	}
	for deadline := time.Now().Add(consoletest.Timeout); ; time.Sleep(20 * time.Millisecond) {
		var pages []string
		for _, n := range consoletest.Accepted[notification](a.pager) {
			pages = append(pages, n.Status+" "+n.CommonLabels["place"])
		}
		if got := strings.Join(pages, ", "); got == want {
			return
		} else if !strings.HasPrefix(want, got) || time.Now().After(deadline) {
			a.T.Fatalf("Alertmanager notified of %q, want %q", got, want)
		}
	}
}

func (a *realAlertmanager) silence(label, value string) {
	a.T.Helper()
	body := fmt.Sprintf(`{"matchers":[{"name":%q,"value":%q,"isRegex":false}],"startsAt":%q,"endsAt":%q,"createdBy":"test","comment":"test"}`,
		label, value, time.Now().Format(time.RFC3339), time.Now().Add(time.Hour).Format(time.RFC3339))
	if reply := must(a.Try(http.MethodPost, "/api/v2/silences", strings.NewReader(body), "Content-Type", "application/json"))(a.T); reply.Status != http.StatusOK {
		a.T.Fatalf("silence: %d %s", reply.Status, reply.Body)
	}
}
