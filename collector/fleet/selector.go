package fleet

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Selector keeps the Instances that pass all of its matchers.
type Selector []Matcher

// Matcher tests one label. A label that an Instance lacks has the empty value.
type Matcher struct {
	Name, Value string
	Not         bool
}

const maxMatchers = 20

var matcherText = regexp.MustCompile(`(?s)^\s*([\w./-]+)\s*(==|!=|=)(.*)$`)

// ParseSelector reads matchers such as namespace=prod,version!=canary. A comma that no matcher follows is part of a value.
func ParseSelector(text string) (s Selector, err error) {
	for part := range strings.SplitSeq(strings.Trim(text, ", "), ",") {
		switch match := matcherText.FindStringSubmatch(part); {
		case match != nil && len(s) == maxMatchers:
			return nil, fmt.Errorf("over the limit of %d labels", maxMatchers)
		case match != nil && strings.HasPrefix(match[3], "~"):
			return nil, fmt.Errorf("%.70q is a pattern, and only = and != are known", part)
		case match != nil:
			s = append(s, Matcher{match[1], match[3], match[2] == "!="})
		case len(s) > 0:
			s[len(s)-1].Value += "," + part
		case part != "":
			return nil, fmt.Errorf("%.70q is not name=value or name!=value", part)
		}
	}
	for i := range s {
		s[i].Value = strings.Trim(s[i].Value, ` "`)
	}
	return s, nil
}

func (m Matcher) String() string {
	if m.Not {
		return m.Name + "!=" + m.Value
	}
	return m.Name + "=" + m.Value
}

func (s Selector) String() string {
	texts := make([]string, len(s))
	for i, m := range s {
		texts[i] = m.String()
	}
	return strings.Join(texts, ",")
}

// With returns a Selector that also wants a label to have a value.
func (s Selector) With(name, value string) Selector {
	return append(slices.DeleteFunc(slices.Clone(s), func(m Matcher) bool { return m.Name == name }), Matcher{Name: name, Value: value})
}

func (s Selector) matches(in *Instance) bool {
	return !slices.ContainsFunc(s, func(m Matcher) bool { return (in.Labels[m.Name] == m.Value) == m.Not })
}

// Filter returns a Snapshot with only some of the Instances, and their totals. It keeps the findings on
// sources and those elsewhere that affect its Instances, and it still finds any Instance by its id.
func (s *Snapshot) Filter(selector Selector) *Snapshot {
	part := *s
	part.Instances = slices.DeleteFunc(slices.Clone(s.Instances), func(in *Instance) bool { return !selector.matches(in) })
	affected, models, agents := map[Place]bool{}, map[string]bool{}, map[*Agent]bool{}
	for _, in := range part.Instances {
		affected[Place{Instance: in.Key}], models[in.Model], agents[in.Agent] = true, true, true
		for _, found := range in.Findings {
			affected[found.PartOf] = true
		}
	}
	part.Findings = slices.DeleteFunc(slices.Clone(s.Findings), func(f Finding) bool {
		ofOtherModel := !models[f.Place.Name] && s.EngineGroup(Scope{Kind: ModelScope, Name: f.Place.Name}) != nil
		return !affected[f.Place] && (f.Place.Instance != Key{} || len(f.Instances) > 0 || ofOtherModel)
	})
	part.Agents = slices.DeleteFunc(slices.Clone(s.Agents), func(a *Agent) bool { return !agents[a] })
	part.Summary, part.statuses = summarize(part.Instances), nil
	part.Group(targetsOf(part.Instances))
	part.finishModels()
	for _, m := range part.Models {
		whole := s.Model(m.Name)
		m.Filtered = whole != nil && whole.Replicas.Listed() > m.Replicas.Listed()
	}
	part.indexText()
	return &part
}

// targetsOf lists once a target that several Instances share.
func targetsOf(instances []*Instance) []Target {
	targets, shared := make([]Target, 0, len(instances)), map[string]bool{}
	for _, in := range instances {
		if in.Engine == nil {
			continue
		}
		for i := range in.Engine.Members {
			if t := &in.Engine.Members[i]; !shared[t.URL] {
				if targets = append(targets, *t); len(t.OtherOwners) > 0 {
					shared[t.URL] = true
				}
			}
		}
	}
	return targets
}
