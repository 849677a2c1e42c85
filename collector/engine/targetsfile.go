package engine

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sort"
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
	var specs []Spec
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var groups targetGroups
		err := documents.Decode(&groups)
		if errors.Is(err, io.EOF) {
			return specs, nil
		}
		if err != nil {
			return nil, explainSyntax(text, err)
		}
		for _, group := range groups {
			more, err := group.specs()
			if err != nil {
				return nil, err
			}
			specs = append(specs, more...)
		}
	}
}

// lineError is a mistake in what a line says, as opposed to its syntax.
type lineError struct {
	line  int
	cause string
}

func (e lineError) Error() string { return fmt.Sprintf("line %d: %s", e.line, e.cause) }

// explainSyntax makes sure that an error names its line. In JSON the YAML parser names the line
// where the enclosing list began, so the JSON parser is asked.
func explainSyntax(text []byte, err error) error {
	if _, ok := errors.AsType[lineError](err); ok {
		return err
	}
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("[")) {
		if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
			return lineError{1 + bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n")), syntax.Error()}
		}
	}
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	if wrongType, ok := errors.AsType[*yaml.TypeError](err); ok {
		cause = wrongType.Errors[0]
	}
	if strings.HasPrefix(cause, "line ") {
		return errors.New(cause)
	}
	// The parser gives no line for the first one, a bad character or an unknown alias.
	return lineError{firstBadLine(text, err), cause}
}

// firstBadLine finds the shortest run of whole lines that fails in the same way as all of them.
func firstBadLine(text []byte, failure error) int {
	ends := []int{0}
	for line := range bytes.Lines(text) {
		ends = append(ends, ends[len(ends)-1]+len(line))
	}
	return sort.Search(len(ends)-1, func(lines int) bool {
		err := yaml.Unmarshal(text[:ends[lines]], new(yaml.Node))
		return err != nil && err.Error() == failure.Error()
	})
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
