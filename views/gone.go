package views

import "servescope/collector/fleet"

// moreGone is the mark after the count of a State, if the lists leave some of its Instances out.
func (v View) moreGone(state fleet.State) string {
	if state == fleet.Gone && !v.GoneOmittedUntil.IsZero() {
		return "+"
	}
	return ""
}
