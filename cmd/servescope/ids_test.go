package main

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	fake "servescope/collector/cacheroute/cacheroutetest"
)

const markup = `"'></a></title></pre><script id=injected>alert(1)</script>]]>&amp;`

var awkwardIDs = []string{
	"hp_127.0.0.1:9001", "上海/a800 03", ".", "..", "../..", "/", "a//b/", "a/b", "a%2Fb", "100%", "a+b c", " padded ", `back\slash`,
	"?id=x&proxy=y#z", markup, `x"} or {name=~".*`, ".*", "=cmd|' /C calc'!A0", "line\nbreak\x07", strings.Repeat("long", 100),
}

// awkwardFleet tells its Instances apart by their CPU reading, which is their index.
func awkwardFleet() []fake.Instance {
	instances := make([]fake.Instance, len(awkwardIDs))
	for i, id := range awkwardIDs {
		instances[i] = fake.Instance{
			ID: id, Host: markup, Tags: []string{markup, fmt.Sprintf("tag%02d", i)}, Inflight: i,
			Agent: &fake.Agent{CPUPct: float64(i), GPUs: []string{markup + id}, Interface: markup},
			Edit:  func(row fake.Object) { row["meta"] = fake.Object{markup: markup, "cpu_model": markup} },
		}
	}
	return instances
}

// follow returns the page that a link leads to, once its dot segments are resolved as in a browser.
func (c *console) follow(link element) element {
	c.t.Helper()
	target, err := (&url.URL{Path: "/"}).Parse(link.attribute("href"))
	if err != nil || link.attribute("href") == "" {
		c.t.Fatalf("%q is no link: %v", link.text(), err)
	}
	return c.page(target.RequestURI())
}

func squeezed(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestAnyIDLeadsToItsOwnPageAndStaysText(t *testing.T) {
	t.Parallel()
	c := start(t, "--proxy", fake.NewProxy(t, awkwardFleet()...).Address)
	c.waitForInstances("", len(awkwardIDs))
	for _, path := range []string{"/", "/?view=table", "/?q=" + url.QueryEscape(markup) + "&proxy=" + url.QueryEscape(markup), "/instances/x" + url.PathEscape(markup)} {
		if len(parseHTML(c.get(path).body).all("#injected")) > 0 {
			t.Errorf("%s holds injected markup", path)
		}
	}
	var nodes []string
	for _, node := range c.page("/fragments/topology").all(".node-instance") {
		nodes = append(nodes, c.follow(node).first("h1").text())
	}

	for i, id := range awkwardIDs {
		tag, escaped := fmt.Sprintf("tag%02d", i), url.QueryEscape(id)
		page := c.follow(c.page("/fragments/instances?q=" + tag).first(".card"))
		large := c.follow(page.first("#chart-cpu").first("a"))
		for way, reached := range map[string]element{
			"card":             page,
			"row":              c.follow(c.page("/fragments/instances?view=table&q=" + tag).first("tbody").first("a")),
			"query":            c.page("/instances/?id=" + escaped),
			"poll":             c.page(page.first("#instance-panel").attribute("hx-get")),
			"range picker":     c.follow(page.first(".segments").first("a")),
			"back from charts": c.follow(large.first(".back").first("a")),
		} {
			if title := reached.first("h1").text(); title != squeezed(id) || !strings.Contains(reached.text(), tag) || len(reached.all("#injected")) > 0 {
				t.Errorf("%q by its %s: reached %q, with %d injected elements", id, way, title, len(reached.all("#injected")))
			}
		}
		if !slices.Contains(nodes, squeezed(id)) {
			t.Errorf("no node of the topology leads to %q", id)
		}
		if points := c.history("signal=cpu&instance=" + escaped); len(points) == 0 || *points[0][1] != float64(i) {
			t.Errorf("%q does not have its own history", id)
		}
		image := c.body("/charts/cpu.svg?instance=" + escaped)
		if err := xml.Unmarshal([]byte(image), new(struct{})); err != nil || strings.Contains(image, "<script") || len(large.all("#injected")) > 0 {
			t.Errorf("the chart of %q is not clean: %v", id, err)
		}
	}
	// A reverse proxy may decode the slash, and people type the colon as it is.
	wantPhrases(t, c.page("/instances/上海/a800%2003").text(), "tag01")
	wantPhrases(t, c.page("/instances/hp_127.0.0.1:9001").text(), "tag00")
}

func TestTheSameIDOnTwoProxies(t *testing.T) {
	t.Parallel()
	east := fake.NewProxy(t, fake.Instance{ID: "twin", Tags: []string{"east"}, Agent: &fake.Agent{CPUPct: 10}})
	west := fake.NewProxy(t, fake.Instance{ID: "twin", Tags: []string{"west"}, Agent: &fake.Agent{CPUPct: 30}})
	c := start(t, "--proxy", east.Address, "--proxy", west.Address)
	c.waitForInstances("", 2)
	for tag, test := range map[string]struct {
		proxy string
		cpu   float64
	}{"east": {east.Address, 10}, "west": {west.Address, 30}} {
		card := c.page("/?q=" + tag).first(".card")
		wantPhrases(t, card.text(), test.proxy) // both Proxies call themselves by the same id
		page := c.follow(card)
		wantPhrases(t, page.text(), "Tags "+tag, "Same id")
		wantPhrases(t, c.page(page.first("#instance-panel").attribute("hx-get")).text(), "Tags "+tag)
		if cpu := *c.history("signal=cpu&instance=twin&proxy=" + test.proxy)[0][1]; cpu != test.cpu {
			t.Errorf("the history of %s has %v, want %v", tag, cpu, test.cpu)
		}
		if listed := c.instances("proxy=" + test.proxy); len(listed) != 1 || listed[0].Proxy != test.proxy {
			t.Errorf("Proxy %s lists %+v", tag, listed)
		}
	}
	wantPhrases(t, c.page("/instances/twin").text(), "Same id")
}

func TestAnUnknownIDGetsAHelpful404(t *testing.T) {
	t.Parallel()
	c := start(t, "--proxy", fake.NewProxy(t, fake.Fleet(2)...).Address)
	c.waitForInstances("", 2)
	reply := c.get("/instances/NODE-001")
	page := parseHTML(reply.body).first("main")
	if reply.status != http.StatusNotFound || c.follow(page.first("li").first("a")).first("h1").text() != "node-001" {
		t.Errorf("got %d: %s", reply.status, page.text())
	}
	wantPhrases(t, page.text(), "NODE-001", "All Instances")
}
