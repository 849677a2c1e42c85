package engine

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const fileLimitMiB = 8

// readTargetsFile returns a file's text in UTF-8.
func readTargetsFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the path
	}
	defer file.Close()
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, fileLimitMiB<<20+1))
	if len(text) > fileLimitMiB<<20 {
		return nil, fmt.Errorf("the file is over the limit of %d MiB", fileLimitMiB)
	}
	return text, err
}

// parseTargets reads Prometheus's file_sd format, as YAML or as JSON.
func parseTargets(text []byte) ([]Spec, error) {
	// An editor empties a file for a moment while saving it, which must not drop every target.
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, errors.New("line 1: the file is empty; write [] for no targets")
	}
	documents, err := parseYAML(text)
	if err != nil {
		return nil, err
	}
	var specs []Spec
	for _, document := range documents {
		var groups targetGroups
		if err := document.Decode(&groups); err != nil {
			return nil, firstMistake(err)
		}
		for _, group := range groups {
			more, err := group.specs()
			if err != nil {
				return nil, err
			}
			specs = append(specs, more...)
		}
	}
	return specs, nil
}

type targetGroups []targetGroup

func (g *targetGroups) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.SequenceNode {
		return lineError{node.Line, `expected a list of groups, such as [{"targets": ["host:8000"]}]`}
	}
	return node.Decode((*[]targetGroup)(g))
}

type targetGroup struct {
	Targets []word
	Labels  map[string]word
}

func (g *targetGroup) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.MappingNode {
		return lineError{node.Line, `expected a group with "targets" and, if wanted, "labels"`}
	}
	for i := 0; i < len(node.Content); i += 2 {
		switch key, value := node.Content[i], node.Content[i+1]; {
		case key.Value != "targets" && key.Value != "labels" && key.Value != "<<":
			return lineError{key.Line, fmt.Sprintf(`unknown key %.40q: a group has "targets" and "labels"`, key.Value)}
		case key.Value == "targets" && value.Tag == "!!str":
			return lineError{key.Line, `"targets" must be a list, such as ["host:8000"]`}
		}
	}
	type plain targetGroup
	return node.Decode((*plain)(g))
}

// word is a scalar as it was written, so that an id such as 007 stays what it is.
type word struct {
	text string
	line int
}

func (w *word) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.ScalarNode {
		return lineError{node.Line, "expected a single value, not a list or a mapping"}
	}
	*w = word{strings.TrimSpace(node.Value), node.Line}
	return nil
}

func (g targetGroup) specs() ([]Spec, error) {
	role, err := parseRole(g.Labels["role"].text)
	if err != nil {
		return nil, lineError{g.Labels["role"].line, err.Error()}
	}
	offload, err := parseOffload(g.Labels["offload"])
	if err != nil {
		return nil, err
	}
	var specs []Spec
	for _, target := range g.Targets {
		spec, err := ParseSpec(target.text)
		if scheme := g.Labels["__scheme__"].text; err == nil && scheme != "" && !strings.Contains(target.text, "://") {
			spec, err = ParseSpec(scheme + "://" + target.text)
		}
		if err != nil {
			return nil, lineError{target.line, err.Error()}
		}
		if path := g.Labels["__metrics_path__"].text; path != "" && spec.given.Path() == "" {
			spec.page = spec.given.WithPath("/" + strings.Trim(path, "/"))
		}
		spec.Owner.InstanceID = g.Labels["instance_id"].text
		spec.role, spec.mirrorOf, spec.offload = cmp.Or(spec.role, role), g.Labels["mirror_of"].text, offload
		spec.agent = strings.EqualFold(g.Labels["kind"].text, "agent")
		specs = append(specs, spec)
	}
	return specs, nil
}

func parseOffload(label word) (*bool, error) {
	switch strings.ToLower(label.text) {
	case "", "auto":
		return nil, nil
	case "on", "true", "yes":
		return new(true), nil
	case "off", "false", "no", "none":
		return new(false), nil
	}
	return nil, lineError{label.line, fmt.Sprintf("offload is %.40q: use on, off or auto", label.text)}
}
