package run

import (
	"encoding/binary"
	"math"
	"time"

	"servescope/collector/fleet"
)

// Field names one number of every request. Its values are part of the storage format.
type Field uint8

// The Fields.
const (
	ISLField Field = iota
	OSLField
	TTFTField
	TPOTField
	E2EField
	fieldCount
)

// record is an encoded Request. Its times, Fields and flags are at fixed offsets, so that a scan decodes
// only what it needs. The turn, the depth and the texts follow.
type record []byte

const (
	startOffset, endOffset, fieldsOffset = 0, 8, 16
	flagsOffset                          = fieldsOffset + 8*int(fieldCount)
)

const (
	failedFlag = 1 << iota
	cancelledFlag
	subAgentFlag
)

func appendRecord(b []byte, r *Request) record {
	b = appendInt64(appendInt64(b, nanoseconds(r.Start)), nanoseconds(r.End))
	for _, value := range [fieldCount]fleet.Reading{r.ISL, r.OSL, r.TTFT, r.TPOT, r.E2E} {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(valueOrNaN(value)))
	}
	b = append(b, flagIf(r.Failure != nil, failedFlag)|flagIf(r.Cancelled, cancelledFlag)|flagIf(r.Depth > 0, subAgentFlag))
	b = binary.AppendVarint(binary.AppendVarint(b, int64(r.Turn)), int64(r.Depth))
	b = appendText(appendText(b, r.ID), r.Conversation)
	if f := r.Failure; f != nil {
		b = appendText(appendText(binary.AppendVarint(b, int64(f.Code)), f.Type), f.Message)
	}
	return b
}

func (r record) start() int64 { return int64At(r, startOffset) }

func (r record) end() int64 { return int64At(r, endOffset) }

// value is NaN if the Field is missing.
func (r record) value(f Field) float64 {
	return math.Float64frombits(binary.LittleEndian.Uint64(r[fieldsOffset+8*int(f):]))
}

// measured is value for statistics, which leave out a request that failed.
func (r record) measured(f Field) float64 {
	if r.has(failedFlag) {
		return math.NaN()
	}
	return r.value(f)
}

func (r record) has(flag byte) bool { return r[flagsOffset]&flag != 0 }

// texts returns the part that has the id, the conversation and the failure.
func (r record) texts() []byte { return r[flagsOffset+1:] }

func (r record) request() *Request {
	value := func(f Field) fleet.Reading { return Column{r.value(f)}.At(0) }
	rest := decoder(r.texts())
	request := &Request{
		Start: time.Unix(0, r.start()), End: time.Unix(0, r.end()), Cancelled: r.has(cancelledFlag),
		ISL: value(ISLField), OSL: value(OSLField), TTFT: value(TTFTField), TPOT: value(TPOTField), E2E: value(E2EField),
		Turn: rest.int(), Depth: rest.int(), ID: string(rest.bytes()), Conversation: string(rest.bytes()),
	}
	if r.has(failedFlag) {
		request.Failure = &Failure{Code: rest.int(), Type: string(rest.bytes()), Message: string(rest.bytes())}
	}
	return request
}

// nanoseconds is 0 for the zero Time.
func nanoseconds(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}

func valueOrNaN(r fleet.Reading) float64 {
	if v, ok := r.Get(); ok {
		return v
	}
	return math.NaN()
}

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

func appendInt64(b []byte, v int64) []byte { return binary.LittleEndian.AppendUint64(b, uint64(v)) }

func int64At(b []byte, offset int) int64 { return int64(binary.LittleEndian.Uint64(b[offset:])) }

func appendText[T ~string | ~[]byte](b []byte, text T) []byte {
	return append(binary.AppendVarint(b, int64(len(text))), text...)
}

// decoder reads varints and texts. It checks nothing, since what is stored has passed a checksum.
type decoder []byte

func (d *decoder) int() int {
	v, size := binary.Varint(*d)
	*d = (*d)[size:]
	return int(v)
}

func (d *decoder) bytes() []byte {
	size := d.int()
	text := (*d)[:size]
	*d = (*d)[size:]
	return text
}
