package views

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"time"

	"servescope/collector/trace"
	"servescope/views/timeline"
)

const (
	// nameTints is how many tint-N classes the stylesheet has.
	nameTints      = 8
	legendNames    = 16
	legendInstants = 8
)

var instantShapes = []string{"M0-5 5 0 0 5-5 0z", "M0-4a4 4 0 1 0 .01 0z", "M0-5 5 4H-5z", "M-3.5-3.5h7v7h-7z"}

const orphanShape = "M-4-4 4 4M4-4-4 4"

// palette gives Spans' names their tints, and instants' names their shapes.
type palette struct {
	names  []string
	tints  map[string]int
	shapes map[string]int
}

// palette lists the commonest names among the listed Rows. It does not depend on the Window or on the open
// Row, so that the legend keeps its height during a zoom or a pan.
func (t *Timeline) palette() palette {
	bars, instants := map[string]int{}, map[string]int{}
	for _, row := range t.Rows {
		for _, s := range t.Shown(row.Spans, t.Expanded) {
			if s.Kind == trace.Instant {
				instants[s.Name]++
			} else if s.IsBar() && s.Error == "" && (len(s.Phases) == 0 || t.Expanded && s.Phases[0].Side != trace.Single) {
				bars[s.Family()]++
			}
		}
	}
	var tinted []string
	for _, name := range t.Summary.Names[:min(len(t.Summary.Names), legendNames)] {
		tinted = append(tinted, name.Name)
	}
	names := commonest(bars, legendNames)
	return palette{names, assignSlots(nameTints, tinted, names), assignSlots(len(instantShapes), commonest(instants, legendInstants))}
}

func commonest(counts map[string]int, n int) []string {
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	return names[:min(n, len(names))]
}

func slotOf(name string, slots int) int { return int(crc32.ChecksumIEEE([]byte(name)) % uint32(slots)) }

// assignSlots gives each name a slot by its hash, so that it looks the same in most traces. On a collision
// it takes the next least-used slot. A later list does not change an earlier list's slots.
func assignSlots(slots int, lists ...[]string) map[string]int {
	given, users := map[string]int{}, make([]int, slots)
	for _, names := range lists {
		for _, name := range slices.Sorted(slices.Values(names)) {
			if _, ok := given[name]; ok {
				continue
			}
			slot := slotOf(name, slots)
			for users[slot] > slices.Min(users) {
				slot = (slot + 1) % slots
			}
			given[name] = slot
			users[slot]++
		}
	}
	return given
}

func (p palette) tint(name string) string {
	tint, ok := p.tints[name]
	if !ok {
		tint = slotOf(name, nameTints)
	}
	return fmt.Sprint("tint-", tint)
}

func (p palette) shape(name string) string { return instantShapes[p.shapes[name]] }

func (p palette) instantNames() []string { return slices.Sorted(maps.Keys(p.shapes)) }

func hueClass(phase trace.Phase) string { return "hue-" + string(phase.Hue()) }

// hueKey is a colour of the legend, and the phases of this trace that have it.
type hueKey struct {
	class  string
	labels []string
}

func hueKeys(s *trace.Summary) (keys []hueKey) {
	for _, p := range s.Phases {
		i := slices.IndexFunc(keys, func(key hueKey) bool { return key.class == hueClass(p.Phase) })
		if i < 0 {
			i, keys = len(keys), append(keys, hueKey{class: hueClass(p.Phase)})
		}
		if p.Phase != trace.PrefillCompute && !slices.Contains(keys[i].labels, p.Phase.Label()) {
			keys[i].labels = append(keys[i].labels, p.Phase.Label())
		}
	}
	return keys
}

func markClasses(m *timeline.Mark, p palette, selected bool) string {
	classes := []string{"mark", p.tint(m.Family())}
	for _, class := range []struct {
		name string
		on   bool
	}{
		{"open-span", m.Kind == trace.Open}, {"orphan", m.Kind == trace.OrphanEnd}, {"failed", m.Error != ""},
		{"call", m.HasPhasesInside()}, {"slim", m.Slim}, {"dim", m.Dim}, {"selected", selected},
	} {
		if class.on {
			classes = append(classes, class.name)
		}
	}
	return strings.Join(classes, " ")
}

// durationText formats a Span's duration, or why it has none.
func durationText(s trace.Span) string {
	switch s.Kind {
	case trace.Open:
		return "never ended"
	case trace.Instant:
		return "instant"
	case trace.OrphanEnd:
		return "an end without a start"
	}
	return formatElapsed(s.Duration())
}

func markTitle(m *timeline.Mark) string {
	title := m.Name + ", " + durationText(m.Span)
	if m.Error != "" {
		title += ", failed"
	}
	if m.Merged > 0 {
		title += ", and " + whole(m.Merged) + " more"
	}
	return title
}

// captionParts are in order of importance: a bar shows as many as fit.
func captionParts(row *trace.Row, m *timeline.Mark) []string {
	return append([]string{m.Name, durationText(m.Span)}, callFacts(row, m)...)
}

// segmentCaption names the phase that it lies on, and never another.
func segmentCaption(row *trace.Row, m *timeline.Mark, s timeline.Segment) []string {
	parts := []string{s.Label, formatElapsed(s.Duration)}
	if s.Widest {
		parts = append(append(parts, "of "+durationText(m.Span)), callFacts(row, m)...)
	}
	return parts
}

func callFacts(row *trace.Row, m *timeline.Mark) (parts []string) {
	if m.Error != "" {
		return append(parts, trace.Clip(m.Error, 120))
	}
	if m.Attempt > 0 {
		parts = append(parts, fmt.Sprint("attempt ", m.Attempt))
	}
	in := count(m.Attrs.Number("prompt_tokens").Or(m.Attrs.Number("gen_ai.usage.prompt_tokens")))
	out := count(m.Attrs.Number("completion_tokens").Or(m.Attrs.Number("gen_ai.usage.completion_tokens")))
	if m.Kind == trace.Envelope {
		in, out = count(row.PromptTokens), count(row.OutputTokens)
	}
	if !in.Missing || !out.Missing {
		parts = append(parts, in.Short()+" → "+out.Short()+" tokens")
	}
	if speed := amount(m.Attrs.Number("pd_transfer_speed_gb_s"), 1, "GiB/s"); !speed.Missing {
		parts = append(parts, speed.Text)
	}
	return parts
}

func sideTitle(side trace.Side) string {
	return cmp.Or(map[trace.Side]string{trace.Prefill: "[P] Prefill", trace.Decode: "[D] Decode"}[side], "Phases")
}

func shareOf(s trace.Span, d time.Duration) Figure { return amount(s.Fraction(d).Times(100), 1, "") }

func parentName(row *trace.Row, s trace.Span) string {
	parent, _ := row.Span(s.Parent)
	return parent.Name
}

// transcript writes out chat messages that are only roles and text. Anything else stays as it is.
func transcript(prompt string) string {
	var messages []map[string]string
	if json.Unmarshal([]byte(prompt), &messages) != nil {
		return prompt
	}
	var turns []string
	for _, m := range messages {
		if len(m) != 2 || m["role"] == "" || m["content"] == "" {
			return prompt
		}
		turns = append(turns, m["role"]+": "+m["content"])
	}
	return cmp.Or(strings.Join(turns, "\n\n"), prompt)
}

// tooltipAttrs leaves out what the phases say, and what would push them off the screen.
func tooltipAttrs(s trace.Span) trace.Attrs {
	const shown = 12
	attrs := slices.DeleteFunc(slices.Clone(s.Attrs), func(a trace.Attr) bool {
		return strings.HasPrefix(a.Key, "error_") || len(s.Phases) > 0 && strings.HasPrefix(a.Key, "pd_") && strings.HasSuffix(a.Key, "_duration")
	})
	return attrs[:min(len(attrs), shown)]
}

// mergedInstants returns the instants that may be drawn as one symbol with s.
func mergedInstants(row *trace.Row, s trace.Span, w timeline.Window) (near []trace.Span) {
	const shown = 6
	for _, other := range row.Spans {
		if s.Kind == trace.Instant && other.Kind == trace.Instant && other.ID != s.ID && len(near) < shown && w.Merges(s.Start, other.Start) {
			near = append(near, other)
		}
	}
	return near
}
