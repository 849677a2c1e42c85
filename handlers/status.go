package handlers

import (
	"context"

	"servescope/collector/fleet"
	"servescope/views"
)

// statusReply is what "servescope status" prints. It is one route, so that all of it is of one Snapshot.
type statusReply struct {
	AtS       fleet.Reading `json:"at_s"`
	Simulated bool          `json:"simulated"`
	AllClear  bool          `json:"all_clear"`
	// Doubt says why there is neither a warning nor an all-clear.
	Doubt     *string `json:"doubt"`
	Instances int     `json:"instances"`
	Alive     int     `json:"alive"`
	// Incidents counts the warnings and critical findings, and Omitted the findings that are over the limit of a list.
	Incidents int           `json:"incidents"`
	Omitted   int           `json:"omitted"`
	Findings  []episodeJSON `json:"findings"`
	Models    []modelJSON   `json:"models"`
	Checks    []checkJSON   `json:"checks"`
	Warnings  []string      `json:"warnings"`
	Words     *statusWords  `json:"words,omitempty"`
}

// statusWords are worded as on the pages, so that a terminal cannot disagree with them.
type statusWords struct {
	ModelTable [][]string `json:"model_table"`
	Checked    string     `json:"checked"`
	Unchecked  string     `json:"unchecked"`
}

func statusJSON(_ context.Context, r *request) (statusReply, error) {
	reply := statusReply{
		AtS: unixSeconds(r.At), Simulated: r.Demo, AllClear: r.AllClear(), Doubt: orNull(r.Doubt()), Instances: r.Summary.Listed(), Alive: r.Summary.Alive,
		Omitted: max(0, len(r.Findings)-maxPageSize), Findings: []episodeJSON{}, Models: []modelJSON{}, Checks: describeChecks(r.Checks),
		Warnings: append([]string{}, r.Warnings...),
	}
	reply.Incidents = len(fleet.FindingFilter{Least: fleet.Warning}.Select(r.Findings))
	for _, found := range firstOf(r.Findings, maxPageSize) {
		reply.Findings = append(reply.Findings, describeEpisode(fleet.Episode{Finding: found, LastSeen: r.At}, views.CurrentFindings))
	}
	for _, m := range r.Models {
		reply.Models = append(reply.Models, r.describeModel(m))
	}
	withWords, err := r.isOn("words")
	if withWords {
		reply.Words = &statusWords{ModelTable: views.ModelTable(r.Models)}
		reply.Words.Checked, reply.Words.Unchecked = r.Coverage()
	}
	return reply, err
}
