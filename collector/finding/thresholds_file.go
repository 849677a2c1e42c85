package finding

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

const (
	maxFileBytes    = 1 << 20
	disabledSection = "disabled"
)

// ReadThresholds returns the Defaults with the changes in a YAML or JSON file.
func ReadThresholds(path string, poll time.Duration) (*Thresholds, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	t, err := ParseThresholds(text, poll)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

// ParseThresholds is ReadThresholds for the text of such a file.
func ParseThresholds(text []byte, poll time.Duration) (*Thresholds, error) {
	t := Defaults(poll)
	if err := t.limits.parse(text); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *limits) parse(text []byte) error {
	if len(text) > maxFileBytes {
		return errors.New("it is larger than the limit of 1 MiB")
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fmt.Errorf("it is neither JSON nor YAML indented with plain spaces: %w", err)
		}
		if err := eachEntry(document.Content[0], "the file", t.setSection); err != nil {
			return err
		}
	}
	if t.GPUHot.WarningC > t.GPUHot.CriticalC {
		return fmt.Errorf("gpu_hot: warning_celsius (%g) is above critical_celsius (%g)", t.GPUHot.WarningC, t.GPUHot.CriticalC)
	}
	for _, entry := range t.byModel {
		own := t.clone()
		if err := errors.Join(own.apply(entry), own.SLOBurn.check()); err != nil {
			return fmt.Errorf("%s: %s: %w", modelsSection, entry.models.text, err)
		}
	}
	return t.SLOBurn.check()
}

func mistake(at *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", at.Line, fmt.Sprintf(format, args...))
}

func isBlank(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// eachEntry visits a mapping. One whose entries are all commented out is null, and has none.
func eachEntry(mapping *yaml.Node, what string, visit func(key, value *yaml.Node) error) error {
	if mapping.Kind != yaml.MappingNode && !isBlank(mapping) {
		return mistake(mapping, `%s must hold lines of "name: value"`, what)
	}
	seen := map[string]bool{}
	for entry := range slices.Chunk(mapping.Content, 2) {
		key, value := entry[0], entry[1]
		if seen[key.Value] {
			return mistake(key, "%s is given twice", key.Value)
		}
		seen[key.Value] = true
		if value.Alias != nil {
			value = value.Alias
		}
		if err := visit(key, value); err != nil {
			return err
		}
	}
	return nil
}

func (t *limits) setSection(name, entries *yaml.Node) error {
	switch name.Value {
	case disabledSection:
		return t.disable(entries)
	case slosSection:
		return t.addSLOs(entries)
	case modelsSection:
		return eachEntry(entries, modelsSection, t.addModelLimits)
	}
	var sections, keys []string
	var own []setting
	for _, s := range t.settings() {
		sections = append(sections, s.section)
		if s.section == name.Value {
			own, keys = append(own, s), append(keys, s.key)
		}
	}
	if own == nil {
		return mistake(name, "there is no section %q. Use %s or %s", name.Value, strings.Join(append(slices.Compact(sections), slosSection, modelsSection), ", "), disabledSection)
	}
	return eachEntry(entries, name.Value, func(key, value *yaml.Node) error {
		i := slices.Index(keys, key.Value)
		if i < 0 {
			return mistake(key, "%s has no setting %q. It has %s", name.Value, key.Value, strings.Join(keys, ", "))
		}
		err := own[i].set(value)
		if *own[i].value != own[i].fallback {
			t.given[name.Value+"."+key.Value] = true
		}
		return err
	})
}

func (s setting) set(node *yaml.Node) error {
	value, err := strconv.ParseFloat(node.Value, 64)
	if inRange := value >= s.least && value <= s.most; err != nil || !inRange {
		plain := func(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }
		return mistake(node, "%s.%s must be a plain number from %s to %s, not %q", s.section, s.key, plain(s.least), plain(s.most), node.Value)
	}
	*s.value = value
	return nil
}

func (t *limits) disable(list *yaml.Node) error {
	if list.Kind != yaml.SequenceNode && !isBlank(list) {
		return mistake(list, "%s must be a list of rules, such as [%s]", disabledSection, gpuHot)
	}
	for _, item := range list.Content {
		if !slices.Contains(Rules, item.Value) {
			return mistake(item, "there is no rule %q. The rules are %s", item.Value, strings.Join(Rules, ", "))
		}
		t.disabled[item.Value] = true
	}
	return nil
}
