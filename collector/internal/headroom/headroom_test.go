package headroom

import (
	"encoding/csv"
	"math"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/sampletest"
)

var (
	start  = time.Date(2026, 3, 14, 12, 0, 0, 0, time.UTC)
	limits = Limits{TPOTFactor: 1.5, KVUsage: 0.9}
)

// point is one replica at a steady rate.
type point struct {
	rate, prompt, output, tpot, kvUsage float64
	queued                              bool
}

// serve shows the Curve so many windows of each point.
func (c *Curve) serve(windows int, points ...point) *Curve {
	for _, p := range points {
		for range windows {
			requests := 30 * p.rate
			c.Observe(Window{30, requests, requests * p.prompt, requests * p.output, p.tpot, p.kvUsage, p.queued}, start.Add(time.Duration(c.Windows)*time.Minute))
		}
	}
	return c
}

// ideal is a replica whose TPOT is 10 ms / (1 − rate/20).
func ideal(rate float64) point {
	return point{rate: rate, prompt: 1000, output: 200, tpot: 0.01 / (1 - rate/20)}
}

func TestTheLimitIsWhereTPOTGrowsByItsFactor(t *testing.T) {
	// At 2 a second TPOT is 1/90 s. It is 1.5 times that, 1/60 s, at 8 a second.
	e, doubt := new(Curve).serve(3, ideal(2), ideal(5), ideal(10)).Estimate(limits)
	if doubt != 0 || math.Abs(e.Rate-8) > 1e-6 || e.LimitedBy != fleet.LimitedByTPOT || math.Abs(e.Least-8*0.84) > 1e-6 || math.Abs(e.Most-8*1.16) > 1e-6 {
		t.Errorf("got %+v and doubt %d, want 8 ± 16 %% by TPOT", e, doubt)
	}
}

func TestAFarLimitIsOnlyALowerBound(t *testing.T) {
	e, doubt := new(Curve).serve(3, ideal(1), ideal(2)).Estimate(limits)
	if doubt != 0 || !math.IsInf(e.Most, 1) || math.Abs(e.Least-4) > 1e-6 {
		t.Errorf("got %+v and doubt %d, want more than twice the highest load of 2", e, doubt)
	}
}

func TestCloseLoadsGiveAWiderRange(t *testing.T) {
	e, _ := new(Curve).serve(3, ideal(4), ideal(5.2)).Estimate(limits)
	// At 4 a second TPOT is 1/80 s, and 1.5 times that at 9.33.
	if e.Least > 9.33*(1-farError) || e.Most < 9.33*(1+farError) {
		t.Errorf("got %+v, want more than ±23 %% around 9.33", e)
	}
}

func TestTheKVCacheCanBeTheLimit(t *testing.T) {
	// A fifth of the cache is always in use. The rest fills in step with the batch, to 0.9 at 5 a second.
	withKV := func(rate float64) point {
		p := ideal(rate)
		p.kvUsage = 0.2 + 0.7*rate*p.tpot/(5*ideal(5).tpot)
		return p
	}
	e, _ := new(Curve).serve(3, withKV(2), withKV(4)).Estimate(limits)
	if e.LimitedBy != fleet.LimitedByKV || e.Rate > 5 || e.Rate < 4.9 {
		t.Errorf("got %+v, want just under 5 by the KV cache", e)
	}
	full := func(p point) point { p.kvUsage = 0.95 + p.rate/1000; return p }
	if e, _ := new(Curve).serve(3, full(ideal(2)), full(ideal(6))).Estimate(limits); e.LimitedBy != fleet.LimitedByTPOT {
		t.Errorf("a cache that is full at any load is the limit: %+v", e)
	}
}

func TestARateAtWhichRequestsQueuedIsTheLimit(t *testing.T) {
	saturated := ideal(5)
	saturated.queued = true
	c := new(Curve).serve(3, ideal(2), ideal(4), saturated)
	if e, _ := c.Estimate(limits); e.LimitedBy != fleet.LimitedByQueue || math.Abs(e.Rate-5) > 1e-6 {
		t.Errorf("got %+v, want 5 by queueing", e)
	}
	if e, _ := c.serve(3, ideal(6)).Estimate(limits); e.LimitedBy != fleet.LimitedByTPOT {
		t.Errorf("after a higher rate without a queue, got %+v", e)
	}
}

func TestThereIsNoEstimateWhereTheDataCannotTell(t *testing.T) {
	longer, slower, faster := ideal(1), ideal(5), ideal(5)
	longer.output, slower.tpot, faster.tpot = 1000, 2*slower.tpot, 0.008
	for name, c := range map[string]struct {
		curve *Curve
		want  Doubt
	}{
		"no traffic":               {new(Curve), NoTraffic},
		"one load":                 {new(Curve).serve(100, ideal(4)), OneLoad},
		"loads a tenth apart":      {new(Curve).serve(10, ideal(4), ideal(4.4)), OneLoad},
		"one window at the second": {new(Curve).serve(10, ideal(2)).serve(1, ideal(5)), OneLoad},
		"faster under load":        {new(Curve).serve(3, ideal(2), faster), Falling},
		"longer answers":           {new(Curve).serve(3, ideal(2), ideal(5), longer), Changed},
		"slower at the same load":  {new(Curve).serve(3, ideal(2), ideal(5), slower), Changed},
		"longer answers for good":  {new(Curve).serve(3, ideal(2), ideal(5)).serve(20, longer), OneLoad},
	} {
		if e, doubt := c.curve.Estimate(limits); doubt != c.want {
			t.Errorf("%s: got %+v and doubt %d, want doubt %d", name, e, doubt, c.want)
		}
	}
}

func TestLoadsFromBeforeAChangeAreDropped(t *testing.T) {
	halved := func(rate float64) point { p := ideal(rate); p.tpot /= 2; return p }
	e, doubt := new(Curve).serve(3, ideal(1), ideal(3), ideal(7)).serve(3, halved(2), halved(5), halved(10)).Estimate(limits)
	if doubt != 0 || math.Abs(e.Rate-8) > 1e-6 || e.Levels != 3 {
		t.Errorf("got %+v and doubt %d, want 8 from the 3 later loads", e, doubt)
	}
}

func readSweeps(t *testing.T) map[string][]point {
	file, err := os.Open(sampletest.Path(t, "series", "rate-sweeps.csv"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	sweeps := map[string][]point{}
	for _, row := range rows[1:] {
		var n [4]float64
		for i := range n {
			if n[i], err = strconv.ParseFloat(row[2+i], 64); err != nil {
				t.Fatal(err)
			}
		}
		sweeps[row[0]+row[1]] = append(sweeps[row[0]+row[1]], point{rate: n[0], prompt: n[1], output: n[2], tpot: n[3] / 1000})
	}
	return sweeps
}

// measuredLimit interpolates the rate at which a sweep's TPOT is 1.5 times its first. It is 0 if none is.
func measuredLimit(sweep []point) float64 {
	limit := 1.5 * sweep[0].tpot
	i := slices.IndexFunc(sweep, func(p point) bool { return p.tpot >= limit })
	if i < 0 {
		return 0
	}
	below, above := sweep[i-1], sweep[i]
	return below.rate + (above.rate-below.rate)*(limit-below.tpot)/(above.tpot-below.tpot)
}

// Each sweep is shown its lowest two rates, then three and so on, while those are below its limit.
func TestAccuracyOnRealRateSweeps(t *testing.T) {
	distances := []struct {
		upTo, median, p95 float64
		errors            []float64
	}{{upTo: 1.5, median: 0.03, p95: 0.16}, {upTo: 2, median: 0.06, p95: 0.23}, {upTo: 4, median: 0.10, p95: 0.44}}
	var cases, inRange int
	for name, sweep := range readSweeps(t) {
		truth := measuredLimit(sweep)
		for n := 2; n <= len(sweep) && sweep[n-1].rate < truth; n++ {
			e, doubt := new(Curve).serve(3, sweep[:n]...).Estimate(limits)
			if doubt != 0 {
				t.Fatalf("%s has no estimate from %d rates: doubt %d", name, n, doubt)
			}
			if cases++; e.Least <= truth && truth <= e.Most {
				inRange++
			}
			for i := range distances {
				if d := &distances[i]; truth <= d.upTo*sweep[n-1].rate {
					d.errors = append(d.errors, math.Abs(e.Rate/truth-1))
					break
				}
			}
		}
	}
	for _, d := range distances {
		slices.Sort(d.errors)
		at := func(q float64) float64 { return d.errors[int(math.Ceil(q*float64(len(d.errors))))-1] }
		t.Logf("up to %g× away, %d cases: median %.1f %%, p95 %.1f %%", d.upTo, len(d.errors), 100*at(0.5), 100*at(0.95))
		if len(d.errors) < 20 || at(0.5) > d.median || at(0.95) > d.p95 {
			t.Errorf("want at least 20 cases, within %g and %g", d.median, d.p95)
		}
	}
	if t.Logf("the range has the measured limit in %d of %d cases", inRange, cases); float64(inRange) < 0.95*float64(cases) {
		t.Error("want 95 %")
	}
}
