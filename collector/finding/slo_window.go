package finding

import (
	"slices"
	"time"

	"servescope/collector/fleet"
)

// slidingWindow counts requests over a time that ends now. It moves a slot at a time, so it reaches back up
// to one slot further than its length. Its JSON is a storage format.
type slidingWindow []slot

type slot struct {
	EndS   int64   `json:"end_s"`
	Total  float64 `json:"total,omitzero"`
	Missed float64 `json:"missed,omitzero"`
	Unsure float64 `json:"unsure,omitzero"`
	SeenS  float64 `json:"seen_s,omitzero"`
}

// A model's windows have modelSlots slots, and each replica's only replicaSlots.
const modelSlots, replicaSlots = 60, 10

func (w *slidingWindow) add(a fleet.Attainment, seenS float64, now time.Time, lengthS, slots float64) {
	if a.Total == 0 && seenS == 0 {
		return
	}
	if last := len(*w) - 1; last < 0 || (*w)[last].EndS <= now.Unix() {
		*w = append(*w, slot{EndS: now.Unix() + int64(max(1, lengthS/slots))})
	}
	s := &(*w)[len(*w)-1]
	s.Total, s.Missed, s.Unsure, s.SeenS = s.Total+a.Total, s.Missed+a.Missed, s.Unsure+a.Unsure, s.SeenS+seenS
}

// total drops the slots that are too old, and adds up the rest.
func (w *slidingWindow) total(now time.Time, lengthS float64) fleet.SLOWindow {
	*w = slices.DeleteFunc(*w, func(s slot) bool { return s.EndS <= now.Unix()-int64(lengthS) })
	sum := fleet.SLOWindow{LengthS: lengthS}
	for _, s := range *w {
		sum.Attainment, sum.SeenS = sum.Plus(fleet.Attainment{Total: s.Total, Missed: s.Missed, Unsure: s.Unsure}), min(sum.SeenS+s.SeenS, lengthS)
	}
	return sum
}
