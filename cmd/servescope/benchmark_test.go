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

// BenchmarkOverviewOfAThousand reports what one poll of every panel sends, headers included, and the
// size of the page.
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
			var sent bytes.Buffer
			for b.Loop() {
				sent.Reset()
				for _, part := range page.all("div") {
					if fragment := part.attribute("hx-get"); fragment != "" {
						path, query, _ := strings.Cut(fragment, "?")
						reply := c.get(path+"?view="+view+"&"+query, "Accept-Encoding", "gzip")
						if reply.header.Get("Content-Encoding") != "gzip" || reply.header.Write(&sent) != nil {
							b.Fatalf("%s: %d %.200s", fragment, reply.status, reply.body)
						}
						sent.WriteString(reply.body)
					}
				}
			}
			elements := len(page.all("*"))
			b.ReportMetric(0, "ns/op") // mostly the render cache
			b.ReportMetric(float64(sent.Len()), "B/poll")
			b.ReportMetric(float64(elements), "elements")
			if sent.Len() > maxPollBytes || elements > maxPageElements {
				b.Errorf("%d B and %d elements, past the limits of %d and %d", sent.Len(), elements, maxPollBytes, maxPageElements)
			}
		})
	}
}
