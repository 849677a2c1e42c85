package engine

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// lineError is a mistake in the targets file.
type lineError struct {
	line  int
	cause string
}

func (e lineError) Error() string { return fmt.Sprintf("line %d: %s", e.line, e.cause) }

var (
	jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	yamlPlace  = regexp.MustCompile(`^yaml: (line \d+: )?`)
)

// parseYAML returns the documents of a YAML or JSON text as nodes, which know their lines.
func parseYAML(text []byte) ([]*yaml.Node, error) {
	jsonErr := json.Unmarshal(text, new(json.RawMessage))
	if jsonErr == nil {
		text = jsonString.ReplaceAllFunc(text, requote)
	}
	documents, err := decodeAll(text)
	if err == nil {
		return documents, nil
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](jsonErr); ok && bytes.HasPrefix(bytes.TrimSpace(text), []byte("[")) {
		return nil, lineError{1 + bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n")), syntax.Error()}
	}
	return nil, lineError{firstBadLine(text, err), yamlPlace.ReplaceAllString(err.Error(), "")}
}

// requote rewrites a JSON string without the escapes that the YAML parser lacks.
func requote(literal []byte) []byte {
	var text string
	if json.Unmarshal(literal, &text) != nil {
		return literal
	}
	return strconv.AppendQuote(nil, text)
}

func decodeAll(text []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		document := new(yaml.Node)
		switch err := decoder.Decode(document); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, err
		}
		documents = append(documents, document)
	}
}

// firstBadLine finds the fewest lines that fail in the same way as the whole text. The parser
// itself names the line where the enclosing block began, the one before the mistake, or none.
func firstBadLine(text []byte, failure error) int {
	ends := []int{0}
	for line := range bytes.Lines(text) {
		ends = append(ends, ends[len(ends)-1]+len(line))
	}
	return sort.Search(len(ends)-1, func(lines int) bool {
		_, err := decodeAll(text[:ends[lines]])
		return err != nil && err.Error() == failure.Error()
	})
}

// firstMistake shortens the decoder's list of mistakes, each of which names its line, to one.
func firstMistake(err error) error {
	if list, ok := errors.AsType[*yaml.TypeError](err); ok {
		return errors.New(list.Errors[0])
	}
	return err
}
