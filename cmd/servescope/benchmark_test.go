package main

import (
	"bytes"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"servescope/collector/demo"
	"servescope/collector/fleet"
	"servescope/collector/history"
)

const (
	maxPollBytes    = 25_000
	maxPageElements = 4_000
)

// fillHistory writes 15 minutes of noise, which compresses worse than any real curve.
func fillHistory(b *testing.B, dataDir string) {
	store, err := history.Open(filepath.Join(dataDir, "history"), history.Limits{Retention: time.Hour}, slog.New(slog.DiscardHandler))
	if err != nil {
		b.Fatal(err)
	}
	defer store.Close()
	random, now := rand.New(rand.NewPCG(1, 2)), time.Now()
	for at := now.Add(-15 * time.Minute); at.Before(now); at = at.Add(3 * time.Second) {
		var samples []fleet.Sample
		for metric, highest := range map[fleet.Metric]float64{
			fleet.CPUPercent: 100, fleet.MemoryPercent: 100, fleet.GPUPercent: 100, fleet.NetworkRx: 3e6, fleet.NetworkTx: 1e6,
			fleet.AliveInstances: 1000, fleet.StaleInstances: 50, fleet.InflightRequests: 8000, fleet.PendingPrefills: 2000,
		} {
			samples = append(samples, fleet.Sample{Metric: metric, Scope: fleet.WholeFleet, Value: highest * random.Float64()})
		}
		if err := store.Append(b.Context(), at, samples); err != nil {
			b.Fatal(err)
		}
	}
}

// pollBytes returns what one poll of every panel of a page sends, compressed and with headers.
func (c *console) pollBytes(page element, query string) int {
	var sent bytes.Buffer
	for _, part := range page.all("div") {
		if path, own, _ := strings.Cut(part.attribute("hx-get"), "?"); path != "" {
			reply := c.get(path+"?"+query+"&"+own, "Accept-Encoding", "gzip")
			if reply.header.Get("Content-Encoding") != "gzip" || reply.header.Write(&sent) != nil {
				c.t.Fatalf("%s: %d %.200s", path, reply.status, reply.body)
			}
			sent.WriteString(reply.body)
		}
	}
	return sent.Len()
}

func BenchmarkOverviewOfAThousand(b *testing.B) {
	simulated, err := demo.Start(demo.Config{Instances: 1000, Uniform: true})
	if err != nil {
		b.Fatal(err)
	}
	defer simulated.Close()
	s := testSettings(b)
	fillHistory(b, s.dataDir)
	c := startWith(b, s, "--proxy", simulated.Proxies[0], "--scheduler", simulated.Scheduler, "--poll", "3s")
	c.waitForText("/fragments/summary", "/ 1,000 alive", "registered")

	for _, view := range []string{"cards", "table"} {
		b.Run(view, func(b *testing.B) {
			page := c.page("/?view=" + view)
			if charts := len(page.first("#trends-panel").all("svg")); charts < 6 {
				b.Fatalf("only %d charts are drawn", charts)
			}
			var sent int
			for b.Loop() {
				sent = c.pollBytes(page, "view="+view)
			}
			elements := len(page.all("*"))
			b.ReportMetric(0, "ns/op") // mostly the render cache
			b.ReportMetric(float64(sent), "B/poll")
			b.ReportMetric(float64(elements), "elements")
			if sent == 0 || sent > maxPollBytes || elements > maxPageElements {
				b.Errorf("%d B and %d elements, want at most %d and %d", sent, elements, maxPollBytes, maxPageElements)
			}
		})
	}
}
