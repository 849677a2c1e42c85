package gate

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"servescope/collector/run"
)

// rateTolerance is how far apart the request rates of one level may be. GuideLLM derives the rates of a
// sweep from the throughput that it measures, so they never repeat exactly.
const rateTolerance = 0.1

// load is a level of a sweep. Zero is not stated.
type load struct{ concurrency, rate float64 }

func loadOf(in *run.Run) (l load) {
	l.concurrency, _ = in.Benchmark.Concurrency.Get()
	l.rate, _ = in.Benchmark.RequestRate.Get()
	return l
}

func (l load) isNear(other load) bool {
	return l.concurrency == other.concurrency && math.Abs(l.rate-other.rate) <= rateTolerance*max(l.rate, other.rate)
}

// AtLoads returns the runs whose concurrency or request rate is among the levels. Each level must have one.
// Where none has a level exactly, the nearest rate within rateTolerance counts. Infinity stands for no limit.
func AtLoads(runs []*run.Run, levels []float64) ([]*run.Run, error) {
	chosen := map[load]bool{}
	for _, level := range levels {
		var found bool
		for _, r := range runs {
			if loadOf(r).is(level) {
				chosen[loadOf(r)], found = true, true
			}
		}
		if found {
			continue
		}
		nearest := nearestRate(runs, load{rate: level})
		if nearest == (load{}) {
			return nil, fmt.Errorf("no run has a concurrency or a request rate of %g", level)
		}
		chosen[nearest] = true
	}
	return slices.DeleteFunc(slices.Clone(runs), func(r *run.Run) bool { return !chosen[loadOf(r)] }), nil
}

func (l load) is(level float64) bool {
	return level > 0 && (l.concurrency == level || l.rate == level) || math.IsInf(level, 1) && l == load{}
}

// nearestRate returns the load among some runs that is nearest to another. It is zero if none isNear.
func nearestRate(runs []*run.Run, to load) (nearest load) {
	for _, r := range runs {
		if l := loadOf(r); l.isNear(to) && math.Abs(l.rate-to.rate) < math.Abs(nearest.rate-to.rate) {
			nearest = l
		}
	}
	return nearest
}

type pair struct{ base, next *run.Run }

// partners returns the tests that are tried in turn. Each pairs two runs only if neither has another candidate.
func partners(base, next []*run.Run) []func(a, b *run.Run) bool {
	sameLoad := func(a, b *run.Run) bool { return loadOf(a) == loadOf(b) }
	sameSettings := func(a, b *run.Run) bool { return sameLoad(a, b) && slices.Equal(a.Parameters, b.Parameters) }
	return []func(a, b *run.Run) bool{
		sameLoad,
		func(a, b *run.Run) bool { return sameLoad(a, b) && a.Benchmark.Model == b.Benchmark.Model },
		sameSettings,
		func(a, b *run.Run) bool { return sameLoad(a, b) && a.Name == b.Name },
		func(a, b *run.Run) bool {
			return sameSettings(a, b) && placeInFile(a) != "" && placeInFile(a) == placeInFile(b)
		},
		func(a, b *run.Run) bool {
			x, y := loadOf(a), loadOf(b)
			return x != y && x.isNear(y) && nearestRate(next, x) == y && nearestRate(base, y) == x
		},
	}
}

// placeInFile returns the end of a name such as "online, 4 requests/s (2)", which numbers the repeats in one file.
func placeInFile(r *run.Run) string {
	_, place, _ := strings.Cut(r.Name, ", ")
	return place
}

// match pairs runs by rising load, and says why any is left over. Two single runs are always a pair.
func match(base, next []*run.Run) (pairs []pair, doubts []string) {
	if len(base) == 1 && len(next) == 1 {
		return []pair{{base[0], next[0]}}, nil
	}
	tests := partners(base, next)
	base, next = slices.Clone(base), slices.Clone(next)
	for _, belong := range tests {
		for i, candidate := range slices.Backward(slices.Clone(base)) {
			j := only(next, func(b *run.Run) bool { return belong(candidate, b) })
			if j >= 0 && only(base, func(a *run.Run) bool { return belong(a, next[j]) }) == i {
				pairs = append(pairs, pair{candidate, next[j]})
				base, next = slices.Delete(base, i, i+1), slices.Delete(next, j, j+1)
			}
		}
	}
	slices.SortFunc(pairs, func(p, q pair) int {
		return cmp.Or(run.CompareLoads(p.base.Benchmark, q.base.Benchmark), cmp.Compare(p.base.Name, q.base.Name))
	})
	return pairs, leftOver(base, next)
}

// only returns the index of the one run that fits, or -1 if none or several do.
func only(runs []*run.Run, fits func(*run.Run) bool) int {
	i := slices.IndexFunc(runs, fits)
	if i < 0 || slices.ContainsFunc(runs[i+1:], fits) {
		return -1
	}
	return i
}

func leftOver(base, next []*run.Run) (doubts []string) {
	var seen []load
	for _, in := range slices.Concat(base, next) {
		level := loadOf(in)
		if slices.Contains(seen, level) {
			continue
		}
		seen = append(seen, level)
		at := "without a stated load"
		if level != (load{}) {
			at = "at " + in.Load()
		} else if in.Load() != "" {
			at = "without a limit on the load"
		}
		switch inBase, inNext := namesAt(base, level), namesAt(next, level); {
		case inNext == "":
			doubts = append(doubts, fmt.Sprintf("NEW has no run %s to set against %s", at, inBase))
		case inBase == "":
			doubts = append(doubts, fmt.Sprintf("BASE has no run %s to set against %s", at, inNext))
		default:
			doubts = append(doubts, fmt.Sprintf("the runs %s are ambiguous: BASE has %s, and NEW has %s. Name one of each", at, inBase, inNext))
		}
	}
	return doubts
}

func namesAt(runs []*run.Run, level load) string {
	var names []string
	for _, in := range runs {
		if loadOf(in) == level {
			names = append(names, in.Name)
		}
	}
	return strings.Join(names, ", ")
}
