package handlers_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"servescope/collector/demo"
	"servescope/handlers/consoletest"
)

// The budgets of a page, whatever the size of the fleet.
const maxPollBytes, maxPageElements = 25_000, 4000

// wantWithinBudgets checks a page's elements, and the compressed size of one poll of its panels.
func (c *console) wantWithinBudgets(path string) {
	c.T.Helper()
	page := c.Page(path)
	_, query, _ := strings.Cut(path, "?")
	var sent strings.Builder
	for _, part := range page.All("div") {
		if fragment := part.Attribute("hx-get"); fragment != "" {
			reply := c.Get(fragment+"&"+query, "Accept-Encoding", "gzip")
			c.want(fragment, reply.Header.Get("Content-Encoding"), "gzip")
			_ = reply.Header.Write(&sent) // a Builder takes every write
			sent.WriteString(reply.Body)
		}
	}
	elements := len(page.All("*"))
	if c.T.Logf("%s: %d elements, a poll of %d bytes", path, elements, sent.Len()); sent.Len() > maxPollBytes || elements > maxPageElements {
		c.T.Errorf("%s is over %d elements or %d bytes", path, maxPageElements, maxPollBytes)
	}
}

func TestTheFirstScreenNamesTheModelTheReplicaAndTheCause(t *testing.T) {
	t.Parallel()
	for _, count := range []int{3, 1000} {
		t.Run(fmt.Sprint(count, " replicas"), func(t *testing.T) {
			const model, odd = "Qwen/Qwen2.5-72B-Instruct", "h100-03"
			b := openTab(t, "about:blank")
			c, simulated := startSimulated(t, demo.Config{Instances: count, Uniform: true, Engines: &demo.Engines{Scraped: count}})
			consoletest.Check(t, simulated.Inject(demo.Fault{Mishap: demo.Overheating, On: odd, GPU: 5, Strength: 1, Start: c.now()}))
			// A large Proxy's list of devices is read as often as its answers allow.
			for c.run(45 * time.Second); c.Findings("")[0].Rule != "gpu_throttled" && c.now().Sub(epoch) < 15*time.Minute; {
				c.step()
			}

			b.Resize(1440, 900)
			b.Open(c.URL)
			for selector, phrase := range map[string]string{
				".model.critical th": model, ".model .cause strong": odd, ".model .cause a": "GPU 5 is thermally throttled",
				"#findings-panel .evidence": "peer", "#heatmap svg a": odd,
			} {
				b.waitForText(selector, phrase)
				b.want(inView(selector), "true")
			}

			b.submitBy(".model .cause a")
			b.waitForText("h1", odd)
			for _, selector := range []string{".evidence svg", "#stages tbody", "#chart-tpot svg"} {
				b.waitForText(selector, "peer")
				b.want(inView(selector), "true")
			}
			for _, path := range []string{"/", "/?view=table", "/instances/" + odd, "/models/" + model, "/findings"} {
				c.wantWithinBudgets(path)
			}
		})
	}
}
