package notify

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"servescope/collector/fleet"
)

const (
	severityLabel  = "severity"
	simulatedLabel = "simulated"
)

// labelsOf returns what identifies a finding's alert. One on a model has the labels that all its
// Instances share, so that it is routed as theirs are.
func (p *places) labelsOf(found fleet.Finding, parts []fleet.FindingKey) fleet.Labels {
	var model string
	var own fleet.Labels
	if in := p.Instance(found.Place.Instance); in != nil {
		model, own = in.Model, in.Labels
	} else if members := p.membersOf(found.Place, parts); len(members) > 0 {
		model, own = sharedBy(members)
	}
	labels := baseLabels(found.Rule, found.Severity, found.Place.Title())
	labels["instance_id"], labels["proxy"], labels["model"] = found.Place.Instance.ID, found.Place.Instance.Proxy, model
	addOwnLabels(labels, own)
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	return labels
}

func baseLabels(rule string, severity fleet.Severity, place string) fleet.Labels {
	return fleet.Labels{"alertname": rule, "source": "servescope", "rule": rule, severityLabel: severity.String(), "place": place}
}

func sharedBy(members []*fleet.Instance) (model string, labels fleet.Labels) {
	model, labels = members[0].Model, fleet.Labels{}
	for _, name := range members[0].Labels.Shared() {
		labels[name] = members[0].Labels[name]
	}
	for _, in := range members[1:] {
		maps.DeleteFunc(labels, func(name, value string) bool { return in.Labels[name] != value })
		if in.Model != model {
			model = ""
		}
	}
	return model, labels
}

// addOwnLabels puts exported_ before a name that is taken by another value, as Prometheus does.
func addOwnLabels(labels, own fleet.Labels) {
	// Names that are valid as they are come first, and so keep their names.
	names := slices.SortedFunc(maps.Keys(own), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(invalidInName.FindString(a)), len(invalidInName.FindString(b))), cmp.Compare(a, b))
	})
	for _, given := range names {
		name, value := validName(given), own[given]
		for labels[name] != "" && labels[name] != value || name == simulatedLabel {
			name = "exported_" + name
		}
		labels[name] = cmp.Or(value, labels[name])
	}
}

var invalidInName = regexp.MustCompile(`[^a-zA-Z0-9_]`)

// validName keeps to what every Alertmanager accepts. One bad name makes it refuse the alert.
func validName(name string) string {
	name = invalidInName.ReplaceAllString(name, "_")
	if name == "" || strings.ContainsAny(name[:1], "0123456789") {
		return "_" + name
	}
	return name
}
