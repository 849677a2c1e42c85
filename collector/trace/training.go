package trace

import (
	"cmp"
	"regexp"
	"slices"
)

var digits = regexp.MustCompile(`\d+`)

// TrainingRun picks from all traces the dumps of the same training run as one, itself included,
// in order of step. Their Summaries are the trend.
//
// A dump does not name its run. Files of one folder whose names differ only in numbers are taken
// as one, unless a step occurs twice: then a new run begins whenever, in time, the step goes back.
func TrainingRun(all []Summary, one Origin) []Summary {
	pattern := func(o Origin) string { return digits.ReplaceAllString(o.File, "0") }
	var run []Summary
	for _, s := range all {
		if s.Step.IsKnown() && s.Folder == one.Folder && s.Format == one.Format && pattern(s.Origin) == pattern(one) {
			run = append(run, s)
		}
	}
	byStep := func(a, b Summary) int {
		x, _ := a.Step.Get()
		y, _ := b.Step.Get()
		return cmp.Compare(x, y)
	}
	slices.SortFunc(run, byStep)
	if len(slices.CompactFunc(slices.Clone(run), func(a, b Summary) bool { return a.Step == b.Step })) < len(run) {
		slices.SortStableFunc(run, func(a, b Summary) int { return cmp.Compare(a.Start, b.Start) })
	}
	first := slices.IndexFunc(run, func(s Summary) bool { return s.ID == one.ID })
	if first < 0 {
		return nil
	}
	last := first
	for first > 0 && byStep(run[first-1], run[first]) < 0 {
		first--
	}
	for last+1 < len(run) && byStep(run[last], run[last+1]) < 0 {
		last++
	}
	return run[first : last+1]
}
