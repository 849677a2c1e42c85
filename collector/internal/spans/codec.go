package spans

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"servescope/collector/trace"
)

// A record is a format byte and then Pieces, one after another. It is a storage format: a change needs a new
// format byte. Names, ids, errors and attribute values appear in it as plain text, so it can be searched.
const recordFormat = 1

const stepFlag = 1

// ErrRecord means that bytes are not what Append wrote.
var ErrRecord = errors.New("a record of spans cannot be read")

// Append adds Pieces to a record, or begins one. It keeps the fields that OTLP can fill in.
func Append(record []byte, pieces []trace.Piece) []byte {
	e := encoder(record)
	if len(e) == 0 {
		e = append(e, recordFormat)
	}
	e.number(len(pieces))
	previous := &trace.Piece{}
	for i := range pieces {
		p := &pieces[i]
		e.span(&p.Span, previous.Start)
		e.repeated(p.TraceID, previous.TraceID)
		e.repeated(p.Service, previous.Service)
		e.repeated(p.Instance, previous.Instance)
		e.text(string(p.Side))
		if p.Step {
			e.number(stepFlag)
		} else {
			e.number(0)
		}
		e.number(len(p.Clues))
		for _, key := range p.Clues {
			e.text(key)
		}
		e.number(len(p.Events))
		for j := range p.Events {
			e.span(&p.Events[j], p.Start)
		}
		previous = p
	}
	return e
}

type encoder []byte

func (e *encoder) number(n int) {
	if n < 0x80 { // nearly all
		*e = append(*e, byte(n))
		return
	}
	*e = binary.AppendUvarint(*e, uint64(n))
}

func (e *encoder) text(s string) {
	e.number(len(s))
	*e = append(*e, s...)
}

// repeated writes a 0 for text that is the same as before.
func (e *encoder) repeated(s, previous string) {
	if s == previous {
		e.number(0)
		return
	}
	e.number(1)
	e.text(s)
}

func (e *encoder) span(s *trace.Span, near trace.Stamp) {
	e.text(s.ID)
	e.text(s.Parent)
	e.text(s.Name)
	e.text(s.Error)
	e.number(int(s.Kind))
	e.number(s.Folded)
	*e = binary.AppendVarint(binary.AppendVarint(*e, int64(s.Start-near)), int64(s.End-s.Start))
	e.number(len(s.Attrs))
	var previous string
	for _, a := range s.Attrs {
		shared := 0 // most keys begin like the one before
		for shared < min(len(a.Key), len(previous)) && a.Key[shared] == previous[shared] {
			shared++
		}
		e.number(shared)
		e.text(a.Key[shared:])
		e.text(a.Value)
		previous = a.Key
	}
}

// Decode returns the Pieces of a record.
func Decode(record []byte) (pieces []trace.Piece, err error) {
	if len(record) == 0 || record[0] != recordFormat {
		return nil, ErrRecord
	}
	d := decoder{bytes: record, all: string(record), at: 1}
	for d.at < len(record) && !d.failed {
		count, previous := d.count(), trace.Piece{}
		pieces = slices.Grow(pieces, count)
		for ; count > 0 && !d.failed; count-- {
			previous = d.piece(&previous)
			pieces = append(pieces, previous)
		}
	}
	if d.failed {
		return nil, ErrRecord
	}
	return pieces, nil
}

// decoder returns zero values once it has failed.
type decoder struct {
	bytes []byte
	// all is a copy of bytes, which the decoded strings share.
	all    string
	at     int
	failed bool
}

func (d *decoder) advance(n int) {
	if n <= 0 {
		d.failed, d.at = true, len(d.bytes)
	}
	d.at += max(0, n)
}

func (d *decoder) number() int {
	v, n := binary.Uvarint(d.bytes[d.at:])
	d.advance(n)
	return int(min(v, math.MaxInt32))
}

func (d *decoder) offset() trace.Stamp {
	v, n := binary.Varint(d.bytes[d.at:])
	d.advance(n)
	return trace.Stamp(v)
}

// count reads a number of things that follow, each of a byte at least.
func (d *decoder) count() int {
	n := d.number()
	if n > len(d.bytes)-d.at {
		d.advance(0)
		return 0
	}
	return n
}

func (d *decoder) text() string {
	n := d.count()
	d.at += n
	return d.all[d.at-n : d.at]
}

func (d *decoder) repeated(previous string) string {
	if d.number() == 0 {
		return previous
	}
	return d.text()
}

func (d *decoder) piece(previous *trace.Piece) trace.Piece {
	p := trace.Piece{
		Span: d.span(previous.Start), TraceID: d.repeated(previous.TraceID), Service: d.repeated(previous.Service),
		Instance: d.repeated(previous.Instance), Side: trace.Side(d.text()), Step: d.number() == stepFlag,
	}
	for range d.count() {
		p.Clues = append(p.Clues, d.text())
	}
	for range d.count() {
		p.Events = append(p.Events, d.span(p.Start))
	}
	return p
}

func (d *decoder) span(near trace.Stamp) trace.Span {
	s := trace.Span{ID: d.text(), Parent: d.text(), Name: d.text(), Error: d.text(), Kind: trace.Kind(d.number()), Folded: d.number(), Start: near + d.offset()}
	s.End = s.Start + d.offset()
	count, key := d.count(), ""
	s.Attrs = slices.Grow(s.Attrs, count)
	for range count {
		key = key[:min(d.number(), len(key))] + d.text()
		s.Attrs = append(s.Attrs, trace.Attr{Key: key, Value: d.text()})
	}
	return s
}
