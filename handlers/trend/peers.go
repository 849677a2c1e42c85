package trend

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"servescope/collector/fleet"
	"servescope/views/chart"
)

// maxPeers is how many peers a band is read from, so that its cost does not grow with the fleet. On
// average, the lowest and the highest of 8 enclose 78 % of all.
const maxPeers = 8

// Peers are the Instances that one is drawn against.
type Peers struct {
	// Sample has up to maxPeers of Total, chosen by their ids alone.
	Sample []*fleet.Instance
	Total  int
	// OtherHardware is set if no peer has the Instance's hardware, so that a difference may mean nothing.
	OtherHardware bool
}

// AgainstPeers returns the Subject with the peers that its Instance has had since a time. Its charts then
// show one line against their band.
func (s Subject) AgainstPeers(since time.Time) Subject {
	if s.Instance == nil {
		return s
	}
	own, group := s.Instance, s.Instance.PeerGroup()
	var all []*fleet.Instance
	for _, in := range s.Instances {
		if in.Model == own.Model && in.Key != own.Key && wasListedSince(in, since) && in.PeerGroup() == group {
			all = append(all, in)
		}
	}
	all = preferring(all, func(in *fleet.Instance) bool { return areAlike(own, in) })
	s.Peers = Peers{Sample: sample(all, maxPeers), Total: len(all), OtherHardware: slices.ContainsFunc(all, func(in *fleet.Instance) bool { return differ(own, in) })}
	return s
}

func wasListedSince(in *fleet.Instance, since time.Time) bool {
	return in.State != fleet.Gone || in.Liveness.GoneAt.After(since)
}

// preferring returns those that meet a condition, or all if none does.
func preferring[T any](all []T, condition func(T) bool) []T {
	if !slices.ContainsFunc(all, condition) {
		return all
	}
	return slices.DeleteFunc(slices.Clone(all), func(one T) bool { return !condition(one) })
}

// areAlike reports whether two Instances have the same hardware, or nothing is known of either's.
func areAlike(a, b *fleet.Instance) bool { return a.GPUSet() == b.GPUSet() && !differ(a, b) }

// differ reports whether two Instances are known to have different hardware.
func differ(a, b *fleet.Instance) bool {
	gpusA, gpusB := a.GPUSet(), b.GPUSet()
	capacityA, capacityB := a.Gauge(fleet.KVCapacity), b.Gauge(fleet.KVCapacity)
	return gpusA != gpusB && gpusA.Count > 0 && gpusB.Count > 0 ||
		capacityA.Over(capacityB).AtLeast(fleet.SameCapacity) || capacityB.Over(capacityA).AtLeast(fleet.SameCapacity)
}

// sample picks the same Instances at every poll, whatever their readings. Those that are listed come
// first, and among them those with an engine.
func sample(all []*fleet.Instance, size int) []*fleet.Instance {
	type ranked struct {
		rank uint64
		*fleet.Instance
	}
	var first []ranked
	for _, in := range all {
		next := ranked{uint64(crc32.ChecksumIEEE([]byte(in.ID))), in}
		if in.State == fleet.Gone {
			next.rank += 2 << 32
		} else if in.Engine == nil {
			next.rank += 1 << 32
		}
		at, _ := slices.BinarySearchFunc(first, next, func(a, b ranked) int { return cmp.Or(cmp.Compare(a.rank, b.rank), a.Compare(b.Key)) })
		if at < size {
			first = slices.Insert(first[:min(len(first), size-1)], at, next)
		}
	}
	picked := make([]*fleet.Instance, len(first))
	for i := range first {
		picked[i] = first[i].Instance
	}
	return picked
}

// Label names so many of the peers, such as "8 of 999 peers".
func (p Peers) Label(shown int) string {
	label := fmt.Sprintf("%d of %d peers", shown, p.Total)
	if p.Total == 1 {
		label = "1 peer"
	} else if shown == p.Total {
		label = fmt.Sprintf("%d peers", shown)
	}
	if p.OtherHardware {
		label += " on other hardware"
	}
	return label
}

// Compares reports whether the chart has a form that shows an Instance against its peers.
func (spec Spec) Compares() bool { return measures[spec.Name].line != nil }

// againstPeers returns the chart as one measure over the band of the peers, if the Subject has any.
func (spec Spec) againstPeers(s Subject) Spec {
	if s.Peers.Total == 0 || !spec.Compares() {
		return spec
	}
	m, explain, missing := measures[spec.Name], spec.explain, ""
	if m.title != "" {
		spec.title, spec.retitle = m.title, nil
	}
	spec.explain = func(s Subject) (string, []string) {
		note, empty := explain(s)
		return cmp.Or(note, missing), empty
	}
	spec.lines = []lineReader{func(r reader) ([]chart.Line, error) {
		own, err := m.of(r, s.Instance, r.window)
		if err != nil || isBlank(own) { // the peers' line alone would pass for its own
			return nil, err
		}
		r.subject.withoutBands = true
		beside, err := r.lines(m.beside...)
		if err != nil {
			return nil, err
		}
		band, err := m.band(r)
		if isBlank(band) {
			missing = "no peer has samples"
		}
		return slices.Concat([]chart.Line{own}, beside, []chart.Line{band}), err
	}}
	return spec
}

// band reads the median of the peers, within the lowest and the highest of them.
func (m measure) band(r reader) (chart.Line, error) {
	var lines []chart.Line
	for _, peer := range r.subject.Peers.Sample {
		line, err := m.of(r, peer, r.window)
		if err != nil {
			return chart.Line{}, err
		}
		if line = withoutPartial(line); !isBlank(line) {
			lines = append(lines, line)
		}
	}
	band := chart.Line{Label: r.subject.Peers.Label(len(lines)), Weight: chart.Background, Points: combine(lines, median)}
	if len(lines) > 1 {
		band.Low, band.High = combine(lines, tallied(fleet.Tally.Min)), combine(lines, tallied(fleet.Tally.Max))
	}
	return band, nil
}
