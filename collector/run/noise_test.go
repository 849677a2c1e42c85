package run_test

import (
	"math"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/run"
)

// A workload simulates a benchmark of n requests.
type workload func(random *rand.Rand, n int) run.Requests

// requestAt is sent at a time and has a TTFT, both in seconds. It then streams 100 tokens for a second.
func requestAt(sent, ttft float64) *run.Request {
	start := time.Unix(1e9, 0).Add(time.Duration(sent * 1e9))
	return &run.Request{
		Start: start, End: start.Add(time.Duration((ttft + 1) * 1e9)), ISL: fleet.Known(500), OSL: fleet.Known(100),
		TTFT: fleet.Known(1000 * ttft), TPOT: fleet.Known(10), E2E: fleet.Known(1000 * (ttft + 1)),
	}
}

// correlated has log-normal TTFTs, each correlated with the one before.
func correlated(correlation float64) workload {
	return func(random *rand.Rand, n int) (rs run.Requests) {
		x := random.NormFloat64()
		for i := range n {
			x = correlation*x + math.Sqrt(1-correlation*correlation)*random.NormFloat64()
			rs = append(rs, requestAt(float64(i)/10, 0.1*math.Exp(x/2)))
		}
		return rs
	}
}

// queueing is one server with Poisson arrivals, busy for a share of the time.
func queueing(utilisation float64) workload {
	return func(random *rand.Rand, n int) (rs run.Requests) {
		var now, free float64
		for range n {
			now += random.ExpFloat64() * 0.1 / utilisation
			free = max(free, now) + 0.05 + 0.1*random.Float64()
			rs = append(rs, requestAt(now, free-now))
		}
		return rs
	}
}

func slowed(rs run.Requests, factor float64) run.Requests {
	for _, r := range rs {
		r.TTFT = r.TTFT.Times(factor)
	}
	return rs
}

func runOf(data *run.Data) *run.Run {
	r := run.New(run.Info{Name: "run"}, data)
	r.Summary = r.View(run.Profiling).Summary(fleet.WholeFleet)
	return r
}

func timed(rs run.Requests) *run.Run {
	data := &run.Data{}
	data.Requests[run.Profiling] = rs
	return runOf(data)
}

func compareRequests(base, other run.Requests) run.Comparison {
	return run.NewComparison([]*run.Run{timed(base), timed(other)}, "ttft_mean")
}

func TestIntervalsCoverTheTrueChange(t *testing.T) {
	const pairs = 300
	for name, test := range map[string]struct {
		simulate workload
		requests int
		least    float64
	}{
		"independent": {correlated(0), 1000, 0.9}, "correlated": {correlated(0.9), 1000, 0.9}, "a queue": {queueing(0.7), 1000, 0.9},
		// One busy period can last for most of such a run, so no method sees all of its noise.
		"a short run near saturation": {queueing(0.9), 200, 0.6},
	} {
		random := rand.New(rand.NewPCG(1, 2))
		truth := map[string]float64{"ttft_mean": 0.2, "ttft_p50": 0.2, "ttft_p90": 0.2, "ttft_p99": 0.2, "output_tokens_per_s": 0}
		covered := map[string]int{}
		for range pairs {
			c := compareRequests(test.simulate(random, test.requests), slowed(test.simulate(random, test.requests), 1.2))
			for figure, change := range truth {
				if c.Row(figure).Differences[1].ChangeInterval.Has(change) {
					covered[figure]++
				}
			}
		}
		t.Log(name, covered)
		for figure := range truth {
			if float64(covered[figure]) < test.least*pairs {
				t.Errorf("%s: the interval of %s has the true change in %d of %d pairs", name, figure, covered[figure], pairs)
			}
		}
	}
}

func TestATrueChangeIsFound(t *testing.T) {
	random, found := rand.New(rand.NewPCG(3, 4)), 0
	for range 100 {
		c := compareRequests(correlated(0)(random, 1000), slowed(correlated(0)(random, 1000), 1.15))
		if c.Row("ttft_p50").Differences[1].Outcome == run.Worse {
			found++
		}
	}
	if t.Log(found); found < 90 {
		t.Errorf("15 %% more TTFT is found in %d of 100 pairs", found)
	}
}

func TestOneStallIsNotAChangeOfTheTail(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	base, stalled := correlated(0)(random, 1000), correlated(0)(random, 1000)
	slowed(stalled[420:450], 30)
	c := compareRequests(base, stalled)
	if d := c.Row("ttft_p99").Differences[1]; !d.Change.AtLeast(5) || d.Outcome != run.Noise {
		t.Errorf("p99 is %s, %s", d, d.Outcome)
	}
}

// When every request is sent at once, TTFT grows through the run, and does so in both.
func TestARampThatBothRunsHaveIsNotNoise(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	burst := func(each float64) (rs run.Requests) {
		for wait := 0.0; len(rs) < 500; {
			wait += each * (0.9 + 0.2*random.Float64())
			rs = append(rs, requestAt(0, wait))
		}
		return rs
	}
	base, slower := burst(0.1), burst(0.11)
	c := compareRequests(base, slower)
	for _, figure := range []string{"ttft_p50", "ttft_p99", "output_tokens_per_s"} {
		if d := c.Row(figure).Differences[1]; d.Outcome != run.Worse {
			t.Errorf("%s is %s (%s), %s", figure, d, d.IntervalText(), d.Outcome)
		}
	}
	if again := compareRequests(base, slower); !reflect.DeepEqual(c, again) {
		t.Error("the same runs compare differently")
	}
}

func TestErrorsAreJudgedByTheirRate(t *testing.T) {
	failing := func(n, errors int) run.Requests {
		random := rand.New(rand.NewPCG(uint64(n), uint64(errors)))
		rs := correlated(0)(random, n)
		for _, i := range random.Perm(n)[:errors] {
			rs[i].Failure = &run.Failure{Code: 503}
		}
		return rs
	}
	for _, test := range []struct {
		base, other run.Requests
		want        run.Outcome
	}{
		{failing(500, 0), failing(500, 0), run.Neutral},
		{failing(500, 0), failing(500, 1), run.Worse},
		{failing(233, 0), failing(233, 233), run.Worse},
		{failing(500, 10), failing(500, 12), run.Noise},
		{failing(500, 10), failing(500, 100), run.Worse},
		{failing(500, 100), failing(500, 0), run.Better},
		{failing(100, 20), failing(5000, 40), run.Neutral},
	} {
		c := compareRequests(test.base, test.other)
		if row := c.Row("errors"); row.Differences[1].Outcome != test.want {
			t.Errorf("errors %v are %s, want %s", row.Values, row.Differences[1].Outcome, test.want)
		}
	}
}

func TestUnknownNoiseHasItsReason(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 10))
	whole, summary, untimed := timed(correlated(0)(random, 100)), &run.Data{}, &run.Data{Untimed: correlated(0)(random, 100)}
	summary.Reported[run.Profiling] = whole.Summary.Client
	for _, r := range untimed.Untimed {
		r.Start, r.End = time.Time{}, time.Time{}
	}
	whole.Name = "whole"
	for want, other := range map[string]*run.Run{
		"Noise is unknown for run: no per-request data.":                                                   runOf(summary),
		"Noise is unknown for run: fewer than 30 successful requests.":                                     timed(correlated(0)(random, 29)),
		"The noise of throughput is unknown for run: the tool does not record when each request was sent.": runOf(untimed),
	} {
		c := run.NewComparison([]*run.Run{whole, other})
		if len(c.Notes) != 1 || c.Notes[0] != want {
			t.Errorf("notes %q, want %q", c.Notes, want)
		}
		if has := c.Row("ttft_p50").Differences[1].Interval != nil; has != (other.Data == untimed) {
			t.Errorf("%s TTFT has an interval: %t", want, has)
		}
	}
}

func TestAFigureThatOnlyTheSummaryHasGetsNoInterval(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 12))
	var runs []*run.Run
	for _, tokens := range []float64{1000, 1010} {
		rs := correlated(0)(random, 100)
		for _, r := range rs {
			r.ISL = fleet.Reading{}
		}
		r := timed(rs)
		r.Summary.Client.InputTokens = fleet.Known(tokens)
		runs = append(runs, r)
	}
	c := run.NewComparison(runs)
	if interval := c.Row("input_tokens_per_s").Differences[1].Interval; interval != nil {
		t.Errorf("the interval is %v", *interval)
	}
}
