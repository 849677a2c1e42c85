package otlp

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"servescope/collector/trace/pyjson"
)

// unmarshalJSON reads one export, which must be valid JSON. Protobuf's JSON mapping allows null for any field,
// and 2.0 or "2" for an integer. pdata does not, and its errors do not say where in the file they are.
func unmarshalJSON(export jsontext.Value) (ptrace.Traces, error) {
	if traces, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(export); err == nil {
		return traces, nil
	}
	n := normalizer{in: pyjson.NewDecoder(bytes.NewReader(export))}
	if err := n.value(""); err != nil {
		return ptrace.Traces{}, err
	}
	traces, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(n.out)
	if err != nil {
		return traces, errors.New("one of its fields has a value of another type than OTLP gives it")
	}
	return traces, nil
}

// fieldType is what a field must hold, in the words of an error message.
type fieldType string

const (
	objectField  fieldType = "an object"
	listField    fieldType = "a list"
	textField    fieldType = "text"
	countField   fieldType = "a whole number of 0 or more"
	integerField fieldType = "a whole number"
	enumField    fieldType = "a whole number or one of OTLP's names"
	numberField  fieldType = "a number"
	traceIDField fieldType = "32 hex digits"
	spanIDField  fieldType = "16 hex digits"
)

// fieldTypes is keyed by names in lower case without underscores, since both spellings are allowed. The empty
// name stands for an export or an element of a list.
var fieldTypes = map[string]fieldType{
	"": objectField, "resource": objectField, "scope": objectField, "status": objectField, "value": objectField,
	"resourcespans": listField, "scopespans": listField, "spans": listField, "events": listField, "links": listField, "attributes": listField,
	"name": textField, "key": textField, "message": textField, "stringvalue": textField,
	"starttimeunixnano": countField, "endtimeunixnano": countField, "timeunixnano": countField, "flags": countField,
	"droppedattributescount": countField, "droppedeventscount": countField, "droppedlinkscount": countField,
	"intvalue": integerField, "doublevalue": numberField, "kind": enumField, "code": enumField,
	"traceid": traceIDField, "spanid": spanIDField, "parentspanid": spanIDField,
}

// normalizer copies an export in the form that pdata reads, and checks the types of its fields.
type normalizer struct {
	in  *jsontext.Decoder
	out []byte
}

func (n *normalizer) value(field string) error {
	want, known := fieldTypes[strings.ToLower(strings.ReplaceAll(field, "_", ""))]
	switch kind := n.in.PeekKind(); {
	case kind == '{' && (want == objectField || !known):
		return n.enclose('{', '}', func() error { return pyjson.Members(n.in, n.member) })
	case kind == '[' && (want == listField || field == "values"):
		return n.enclose('[', ']', func() error { return pyjson.Elements(n.in, n.element) })
	}
	value, err := n.in.ReadValue()
	if err != nil {
		return pyjson.Explain(err)
	}
	normal, ok := want.normalize(value)
	if !ok {
		return pyjson.WrongType(n.in.StackPointer(), value, string(want))
	}
	n.out = append(n.out, normal...)
	return nil
}

func (n *normalizer) enclose(opening, closing byte, content func() error) error {
	n.out = append(n.out, opening)
	err := content()
	n.out = append(bytes.TrimSuffix(n.out, []byte(",")), closing)
	return err
}

func (n *normalizer) member(name string) error {
	if n.in.PeekKind() == 'n' {
		return n.in.SkipValue()
	}
	n.out, _ = jsontext.AppendQuote(n.out, name) // it replaces what is not UTF-8
	n.out = append(n.out, ':')
	err := n.value(name)
	n.out = append(n.out, ',')
	return err
}

func (n *normalizer) element() error {
	err := n.value("")
	n.out = append(n.out, ',')
	return err
}

// normalize returns a value that is no object or list as pdata wants it, and reports whether it is of the type.
func (t fieldType) normalize(value jsontext.Value) ([]byte, bool) {
	text := pyjson.Text(value)
	switch t {
	case objectField, listField:
		return nil, false
	case textField:
		return value, value.Kind() == '"'
	case traceIDField, spanIDField:
		id, err := hex.DecodeString(text)
		return value, value.Kind() == '"' && err == nil && (text == "" || len(id) == map[fieldType]int{traceIDField: 16, spanIDField: 8}[t])
	case numberField:
		_, _, err := big.ParseFloat(text, 10, 64, big.ToNearestEven)
		return value, err == nil || text == "NaN" || strings.HasSuffix(text, "Infinity")
	case countField, integerField, enumField:
		if t == enumField && (strings.HasPrefix(text, "SPAN_KIND_") || strings.HasPrefix(text, "STATUS_CODE_")) {
			return value, true
		}
		number, _, err := big.ParseFloat(text, 10, 128, big.ToNearestEven) // a float64 cannot hold nanoseconds
		if err != nil {
			return nil, false
		}
		whole, accuracy := number.Int64()
		return fmt.Append(nil, whole), accuracy == big.Exact && (whole >= 0 || t == integerField)
	}
	return value, true
}
