package finding

import (
	"cmp"
	"slices"
	"strings"

	"servescope/collector/fleet"
)

// fold returns one place's raised findings, worst first, each symptom under its likely cause.
func fold(place fleet.Place, ls latches) []fleet.Finding {
	var causes []fleet.Finding
	var causeRules []*rule
	var seen []string
	for i := range rules {
		raised, r := ls.raised(i), &rules[i]
		if raised == nil || slices.Contains(seen, r.name) {
			continue
		}
		seen = append(seen, r.name)
		found := *raised
		found.Rule, found.Place, found.Rank = r.name, place, found.Rank+rankAt(i)
		if cause := slices.IndexFunc(causeRules, func(c *rule) bool { return slices.Contains(c.explains, r.name) }); cause >= 0 {
			causes[cause].Symptoms = append(causes[cause].Symptoms, found)
		} else {
			causes, causeRules = append(causes, found), append(causeRules, r)
		}
	}
	for i := range causes {
		conclude(&causes[i], !causeRules[i].describes)
	}
	slices.SortStableFunc(causes, func(a, b fleet.Finding) int { return cmp.Compare(b.Severity, a.Severity) })
	return causes
}

// felt are the rules whose findings a user notices, the most telling first.
var felt = []string{slowDecode, slowFirstToken, slowTransfer, queueBuildup}

// conclude makes a cause as severe as its worst symptom, and critical if users feel it.
func conclude(cause *fleet.Finding, blame bool) {
	for _, symptom := range cause.Symptoms {
		cause.Severity = max(cause.Severity, symptom.Severity)
	}
	if !blame {
		return
	}
	for _, name := range felt {
		if i := slices.IndexFunc(cause.Symptoms, func(f fleet.Finding) bool { return f.Rule == name }); i >= 0 {
			cause.Severity = fleet.Critical
			cause.Summary = cause.Symptoms[i].Summary + ", likely because " + asClause(cause.Summary)
			return
		}
	}
}

// asClause lowers a sentence's first word, unless that is an abbreviation such as GPU.
func asClause(sentence string) string {
	if first, _, _ := strings.Cut(sentence, " "); first == strings.ToUpper(first) {
		return sentence
	}
	return strings.ToLower(sentence[:1]) + sentence[1:]
}
