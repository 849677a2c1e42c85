// Package pyjson reads JSON as Python writes it, which may hold bare NaN and Infinity, within
// limits on nesting and on the size of one value.
package pyjson

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/transform"

	"servescope/collector/trace"
)

// MaxValueBytes bounds a line or a value that is read in one piece.
const MaxValueBytes = 64 << 20

var (
	errDeep   = fmt.Errorf("its JSON is nested deeper than the limit of %d levels", trace.MaxDepth)
	errLarge  = fmt.Errorf("one of its records is larger than the limit of %d MiB", MaxValueBytes>>20)
	errCutOff = errors.New("it is cut off in the middle of its JSON")
)

// NewDecoder returns a decoder that sees NaN, Infinity and -Infinity as strings.
func NewDecoder(r io.Reader) *jsontext.Decoder {
	d, _ := NewLineDecoder(r)
	return d
}

// NewLineDecoder is like NewDecoder, and also returns a function that gives the line number of the
// decoder's latest error.
func NewLineDecoder(r io.Reader) (*jsontext.Decoder, func(error) int) {
	b := &limitedReader{Reader: transform.NewReader(r, &nonFiniteQuoter{})}
	b.decoder = jsontext.NewDecoder(b, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	return b.decoder, b.line
}

// Explain turns a decoder's error into a message for the user.
func Explain(err error) error {
	switch {
	case errors.Is(err, errDeep):
		return errDeep
	case errors.Is(err, errLarge):
		return errLarge
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errCutOff
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("its JSON is broken at byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok && wrong.GoType != nil {
		return fmt.Errorf("%s must be %s", describePlace(wrong.JSONPointer), describeType(wrong.GoType))
	}
	return err
}

// WrongType returns the error for a value that is not what its place calls for, such as "a number".
func WrongType(at jsontext.Pointer, value jsontext.Value, want string) error {
	return fmt.Errorf("%s must be %s, and is %s", describePlace(at), want, trace.Clip(strings.Join(strings.Fields(string(value)), " "), 60))
}

func describePlace(at jsontext.Pointer) string { return cmp.Or(string(at), "it") }

func describeType(t reflect.Type) string {
	switch {
	case t.Kind() == reflect.String:
		return "text"
	case t.Kind() == reflect.Struct, t == reflect.TypeFor[Attrs]():
		return "an object"
	case t.Kind() == reflect.Slice:
		return "a list"
	}
	return "a number"
}

// limitedReader stops a decoder from buffering more than MaxValueBytes.
type limitedReader struct {
	io.Reader
	decoder  *jsontext.Decoder
	read     int64
	newlines int
}

func (b *limitedReader) Read(p []byte) (int, error) {
	if b.read-b.decoder.InputOffset() > MaxValueBytes {
		return 0, errLarge
	}
	n, err := b.Reader.Read(p)
	b.read += int64(n)
	b.newlines += bytes.Count(p[:n], newline)
	return n, err
}

var newline = []byte("\n")

func (b *limitedReader) line(err error) int {
	ahead := b.decoder.UnreadBuffer()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		ahead = ahead[min(max(0, syntax.ByteOffset-b.decoder.InputOffset()), int64(len(ahead))):]
	}
	return 1 + b.newlines - bytes.Count(ahead, newline)
}

// nonFiniteQuoter puts NaN, Infinity and -Infinity in quotes, and enforces the limit on nesting.
type nonFiniteQuoter struct {
	inString, escaped bool
	depth             int
}

func (q *nonFiniteQuoter) Reset() { *q = nonFiniteQuoter{} }

func (q *nonFiniteQuoter) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	const longest = len(`"-Infinity"`)
	for read < len(src) {
		n := copy(dst[written:], src[read:read+q.skip(src[read:min(len(src), read+len(dst)-written)])])
		if written, read = written+n, read+n; read == len(src) {
			break
		}
		if len(dst)-written < longest {
			return written, read, transform.ErrShortDst
		}
		c := src[read]
		if !q.inString && (c == 'N' || c == 'I' || c == '-') {
			if len(src)-read < longest && !atEOF {
				return written, read, transform.ErrShortSrc
			}
			if word := nonFiniteLiteral(src[read:]); word != "" {
				written += copy(dst[written:], `"`+word+`"`)
				read += len(word)
				continue
			}
		}
		if q.track(c); q.depth > trace.MaxDepth {
			return written, read, errDeep
		}
		dst[written] = c
		written, read = written+1, read+1
	}
	return written, read, nil
}

var specialBytes = [256]bool{'"': true, '\\': true, '{': true, '}': true, '[': true, ']': true, 'N': true, 'I': true, '-': true}

// skip returns how many leading bytes can be copied as they are, which is nearly all, and tracks the quotes
// among them.
func (q *nonFiniteQuoter) skip(src []byte) int {
	if q.escaped {
		return 0
	}
	for i, c := range src {
		if !specialBytes[c] {
			continue
		} else if c != '"' {
			return i
		}
		q.inString = !q.inString
	}
	return len(src)
}

func (q *nonFiniteQuoter) track(c byte) {
	switch {
	case q.escaped:
		q.escaped = false
	case c == '"':
		q.inString = !q.inString
	case q.inString:
		q.escaped = c == '\\'
	case c == '{' || c == '[':
		q.depth++
	case c == '}' || c == ']':
		q.depth--
	}
}

func nonFiniteLiteral(src []byte) string {
	for _, word := range []string{"NaN", "Infinity", "-Infinity"} {
		if len(src) >= len(word) && string(src[:len(word)]) == word {
			return word
		}
	}
	return ""
}
