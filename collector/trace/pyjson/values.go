package pyjson

import (
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"servescope/collector/trace"
)

// Records calls take for each of the JSON values that follow one another in a text. A list counts as its elements.
func Records(text io.Reader, take func(jsontext.Value) error) error {
	d := NewDecoder(text)
	one := func() error {
		value, err := d.ReadValue()
		if err != nil {
			return err
		}
		return take(value)
	}
	for {
		var err error
		if d.PeekKind() == '[' {
			err = Elements(d, one)
		} else {
			err = one()
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return Explain(err)
		}
	}
}

// Text returns a value as text: a string's content, "" for null, and compact JSON for anything else.
func Text(v jsontext.Value) string {
	switch v.Kind() {
	case 0, 'n':
		return ""
	case '"':
		text, _ := jsontext.AppendUnquote(nil, v) // it replaces what is not UTF-8
		return string(text)
	case '{', '[':
		v = v.Clone()
		_ = v.Format(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)) // a decoder has checked it
	}
	return string(v)
}

// Members calls read for each member of the object that comes next. It must consume the value.
func Members(d *jsontext.Decoder, read func(name string) error) error {
	return each(d, '{', '}', "an object", func() error {
		name, err := d.ReadToken()
		if err != nil {
			return err
		}
		return read(name.String())
	})
}

// Elements calls read for each element of the array that comes next. It must consume the value.
func Elements(d *jsontext.Decoder, read func() error) error {
	return each(d, '[', ']', "a list", read)
}

func each(d *jsontext.Decoder, opening, closing jsontext.Kind, what string, read func() error) error {
	token, err := d.ReadToken()
	if err != nil || token.Kind() == 'n' {
		return err
	}
	if token.Kind() != opening {
		return fmt.Errorf("expected %s at %q", what, d.StackPointer())
	}
	for d.PeekKind() != closing {
		if err := read(); err != nil {
			return err
		}
	}
	_, err = d.ReadToken()
	return err
}

// Attrs is an object read as text attributes, in its own order. Nulls are left out.
type Attrs trace.Attrs

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (a *Attrs) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	return Members(d, func(name string) error {
		value, err := d.ReadValue()
		if err == nil && value.Kind() != 'n' {
			(*trace.Attrs)(a).Set(name, Text(value))
		}
		return err
	})
}
