package finding

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"servescope/collector/fleet"
)

const (
	slosSection, modelsSection = "slos", "models"
	maxSLOs, maxModelLimits    = 100, 100
	maxPatternBytes            = 500
)

// modelPattern matches the names of models. A * stands for any text, slashes included.
type modelPattern struct {
	text     string
	compiled *regexp.Regexp
}

func readPattern(node *yaml.Node) (modelPattern, error) {
	if node.Kind != yaml.ScalarNode || isBlank(node) || node.Value == "" || len(node.Value) > maxPatternBytes {
		return modelPattern{}, mistake(node, `a model must be a name or a pattern such as "chat-*", of at most %d bytes`, maxPatternBytes)
	}
	compiled, err := regexp.Compile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(node.Value), `\*`, ".*") + "$")
	if err != nil {
		return modelPattern{}, mistake(node, "%q is not text", node.Value)
	}
	return modelPattern{node.Value, compiled}, nil
}

// matches is true of every name for the zero value.
func (p modelPattern) matches(name string) bool {
	return p.compiled == nil || p.compiled.MatchString(name)
}

// objective is one entry of the slos section.
type objective struct {
	fleet.Objective
	models modelPattern
}

var latencies = map[fleet.SLOSignal]fleet.Signal{fleet.SLOOnTTFT: fleet.TTFT, fleet.SLOOnTPOT: fleet.TPOT, fleet.SLOOnE2E: fleet.E2E}

func (t *limits) addSLOs(list *yaml.Node) error {
	if list.Kind != yaml.SequenceNode && !isBlank(list) {
		return mistake(list, "%s must be a list, such as [{signal: ttft, seconds: 0.5, target: 0.99}]", slosSection)
	}
	for _, entry := range list.Content {
		if entry.Alias != nil {
			entry = entry.Alias
		}
		var o objective
		if err := eachEntry(entry, "an SLO", o.set); err != nil {
			return err
		}
		switch _, isLatency := latencies[o.Signal]; {
		case o.Signal == "":
			return mistake(entry, "an SLO needs a signal: ttft, tpot, e2e or errors")
		case o.Target == 0:
			return mistake(entry, "an SLO needs a target, such as 0.99")
		case isLatency && o.Seconds == 0:
			return mistake(entry, "an SLO on %s needs seconds, the time that is still good", o.Signal)
		case !isLatency && o.Seconds != 0:
			return mistake(entry, "an SLO on errors takes no seconds")
		case len(t.slos) == maxSLOs:
			return mistake(entry, "%s is over the limit of %d entries", slosSection, maxSLOs)
		}
		t.slos = append(t.slos, o)
	}
	return nil
}

func (o *objective) set(key, value *yaml.Node) (err error) {
	switch key.Value {
	case "model":
		o.models, err = readPattern(value)
		o.Model = o.models.text
	case "signal":
		o.Signal = fleet.SLOSignal(strings.ToLower(value.Value))
		if _, isLatency := latencies[o.Signal]; !isLatency && o.Signal != fleet.SLOOnErrors {
			err = mistake(value, "an SLO's signal must be ttft, tpot, e2e or errors, not %q", value.Value)
		}
	case "seconds":
		err = setting{section: slosSection, key: key.Value, value: &o.Seconds, least: 0.0001, most: 86400}.set(value)
	case "target":
		if o.Target, err = strconv.ParseFloat(value.Value, 64); err != nil || !(o.Target >= 0.5 && o.Target <= 0.9999999) {
			err = mistake(value, "an SLO's target must be a share from 0.5 to below 1, such as 0.99 for 99 %%, not %q", value.Value)
		}
	default:
		err = mistake(key, "an SLO has no setting %q. It has model, signal, seconds, target", key.Value)
	}
	return err
}

// objectivesOf returns the SLOs of a model. One that two entries give counts once.
func (t *limits) objectivesOf(model string) (all []fleet.Objective) {
	for _, o := range t.slos {
		same := func(other fleet.Objective) bool { other.Model = o.Model; return other == o.Objective }
		if o.models.matches(model) && !slices.ContainsFunc(all, same) {
			all = append(all, o.Objective)
		}
	}
	return all
}

// modelLimits is one entry of the models section. Its sections are applied on top of the rest of the file.
type modelLimits struct {
	models   modelPattern
	sections *yaml.Node
}

func (t *limits) addModelLimits(key, sections *yaml.Node) error {
	if len(t.byModel) == maxModelLimits {
		return mistake(key, "%s is over the limit of %d entries", modelsSection, maxModelLimits)
	}
	pattern, err := readPattern(key)
	t.byModel = append(t.byModel, modelLimits{pattern, sections})
	return err
}

func (t *limits) clone() *limits {
	clone := *t
	clone.disabled, clone.given = maps.Clone(t.disabled), maps.Clone(t.given)
	return &clone
}

func (t *limits) apply(own modelLimits) error {
	return eachEntry(own.sections, "a model", func(name, entries *yaml.Node) error {
		switch name.Value {
		case slosSection:
			return mistake(name, "%s goes at the top of the file, where each entry can name a model", slosSection)
		case modelsSection, gpuHot: // the pages colour every GPU by the same limits
			return mistake(name, "%s cannot be set for one model", name.Value)
		}
		return t.setSection(name, entries)
	})
}

// ofModel returns the limits of one model. Where several entries match it, the later one wins.
func (t *limits) ofModel(name string) *limits {
	own := t
	for _, entry := range t.byModel {
		if name != "" && entry.models.matches(name) {
			own = own.clone()
			_ = own.apply(entry) // it was checked when it was read
		}
	}
	return own
}

// limitsOf is ofModel for every Instance at every poll.
func (a *Assessor) limitsOf(model string) *limits {
	if len(a.limits.byModel) == 0 {
		return a.limits
	}
	own := a.modelLimits[model]
	if own == nil {
		if len(a.modelLimits) > 2*fleet.MaxModels+len(a.instances) {
			clear(a.modelLimits)
		}
		own = a.limits.ofModel(model)
		a.modelLimits[model] = own
	}
	return own
}

// unmatched returns the entries that apply to none of the models.
func (t *limits) unmatched(models []*fleet.Model) (u fleet.Unmatched) {
	applies := func(p modelPattern) bool {
		return slices.ContainsFunc(models, func(m *fleet.Model) bool { return isListed(m) && p.matches(m.Name) })
	}
	for _, o := range t.slos {
		if !applies(o.models) {
			u.SLOs = append(u.SLOs, o.Objective)
		}
	}
	for _, entry := range t.byModel {
		if !applies(entry.models) {
			u.Limits = append(u.Limits, entry.models.text)
		}
	}
	return u
}

func isListed(m *fleet.Model) bool { return m.Replicas.Listed() > 0 || m.Engines != nil }
