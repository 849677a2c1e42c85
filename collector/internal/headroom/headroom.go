// Package headroom estimates how many requests a replica can take, from how it did at the loads seen so far.
//
// The mean time per token is fitted as a / (1 − k·load), where the load is a replica's output tokens a
// second. Those are counted as they are written, so they do not lag behind the batch as finished requests do.
// TTFT is never extrapolated: without a queueing term, that is always too optimistic.
package headroom

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Window is the work of a model's replicas over about half a minute.
type Window struct {
	// ReplicaSeconds adds up the time of every replica.
	ReplicaSeconds                       float64
	Requests, PromptTokens, OutputTokens float64
	// TPOT is the mean in seconds. KVUsage is the mean too, or 0 if it is unknown.
	TPOT, KVUsage float64
	// Queued says that requests waited for most of it.
	Queued bool
}

// Curve is what has been learnt about one model. The zero value has seen nothing. Its JSON is a storage format.
type Curve struct {
	// Levels are in order of load.
	Levels []level `json:"levels"`
	// The usual size of a request, in tokens, over the last Windows.
	Prompt  float64 `json:"prompt_tokens"`
	Output  float64 `json:"output_tokens"`
	Windows int     `json:"windows"`
	// Unlike counts the latest windows in a row that did not agree with the earlier ones.
	Unlike int `json:"unlike"`
}

// level has the means of the windows at about one load.
type level struct {
	Bin     int     `json:"bin"`
	Load    float64 `json:"load"`
	TPOT    float64 `json:"tpot_s"`
	KVUsage float64 `json:"kv_usage"`
	// Queued is the share of its Windows in which requests waited.
	Queued  float64   `json:"queued"`
	Windows int       `json:"windows"`
	SeenAt  time.Time `json:"seen_at"`
}

const (
	binsPerOctave, maxLevels = 6, 64
	// A mean covers about the last meanOver windows. A level counts from leastWindows, until it is forgotten.
	meanOver, leastWindows = 20, 2
	forgetAfter            = 7 * 24 * time.Hour
	// A window is unlike the earlier ones if its requests are otherSize times theirs, or its TPOT is
	// otherSpeed times theirs at the same load. After relearnAfter in a row, the curve begins again.
	otherSize, otherSpeed = 1.4, 1.25
	relearnAfter          = 5
)

// Clone returns a Curve that learns on its own from here.
func (c *Curve) Clone() Curve {
	clone := *c
	clone.Levels = slices.Clone(c.Levels)
	return clone
}

// Observe learns a Window, which must have requests and output tokens.
func (c *Curve) Observe(w Window, now time.Time) {
	c.Levels = slices.DeleteFunc(c.Levels, func(l level) bool { return now.Sub(l.SeenAt) > forgetAfter })
	load := w.OutputTokens / w.ReplicaSeconds
	bin := int(math.Floor(binsPerOctave * math.Log2(load)))
	i, known := slices.BinarySearchFunc(c.Levels, bin, func(l level, bin int) int { return cmp.Compare(l.Bin, bin) })
	prompt, output := w.PromptTokens/w.Requests, w.OutputTokens/w.Requests

	otherRequests := c.Windows >= leastWindows && (apart(prompt+1, c.Prompt+1) > otherSize || apart(output, c.Output) > otherSize)
	// At saturation the throughput stays while all else grows, so there TPOT says nothing of speed.
	otherTPOT := known && c.Levels[i].isServed() && !w.Queued && apart(w.TPOT, c.Levels[i].TPOT) > otherSpeed
	if otherRequests || otherTPOT {
		if c.Unlike++; c.Unlike < relearnAfter {
			return
		}
		*c, i, known = Curve{}, 0, false
	}
	c.Unlike, c.Windows = 0, c.Windows+1
	c.Prompt, c.Output = follow(c.Prompt, prompt, c.Windows), follow(c.Output, output, c.Windows)
	if !known {
		c.Levels = slices.Insert(c.Levels, i, level{Bin: bin})
	}
	c.Levels[i].add(w, load, now)

	// Levels that do not lie on one curve are from before and after a change, and the older go.
	for len(c.Levels) > maxLevels || c.misfits() {
		oldest := slices.MinFunc(c.Levels, func(a, b level) int { return a.SeenAt.Compare(b.SeenAt) })
		c.Levels = slices.DeleteFunc(c.Levels, func(l level) bool { return l.Bin == oldest.Bin })
	}
}

func (l *level) add(w Window, load float64, now time.Time) {
	var queued float64
	if w.Queued {
		queued = 1
	}
	l.Windows, l.SeenAt = l.Windows+1, now
	l.Load, l.Queued = follow(l.Load, load, l.Windows), follow(l.Queued, queued, l.Windows)
	if !w.Queued || l.Queued > 0.5 {
		l.TPOT, l.KVUsage = follow(l.TPOT, w.TPOT, l.Windows), follow(l.KVUsage, w.KVUsage, l.Windows)
	}
}

func (l level) isServed() bool    { return l.Windows >= leastWindows && l.Queued <= 0.5 }
func (l level) isSaturated() bool { return l.Windows >= leastWindows && l.Queued > 0.5 }

// follow adds the nth value to a mean, which from meanOver values on forgets exponentially.
func follow(mean, value float64, n int) float64 {
	return mean + (value-mean)/float64(min(n, meanOver))
}

// apart returns how many times the smaller value the larger one is.
func apart(a, b float64) float64 { return max(a/b, b/a) }
