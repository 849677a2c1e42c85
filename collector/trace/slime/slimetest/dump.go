// Package slimetest writes slime rollout dumps for tests and benchmarks.
package slimetest

import (
	"archive/zip"
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strings"
)

// Dict is a dictionary: its keys and values in turn.
type Dict []any

// List is a list. Like a Dict, it holds ints, float64s, strings and the types of this package.
type List []any

// Raw is opcodes.
type Raw string

// shared is one object that is used again, such as a key.
type shared string

// pickler writes protocol 2 as Python does: every object is stored in the memo.
type pickler struct {
	*bufio.Writer
	slots uint32
	known map[shared]uint32
}

func (p *pickler) op(code byte, n uint32, width int) {
	_, _ = p.Write(binary.LittleEndian.AppendUint32(append(p.AvailableBuffer(), code), n)[:1+width])
}

func (p *pickler) memo(short byte, slot uint32) {
	switch {
	case slot < 256:
		p.op(short, slot, 1)
	case short == 'q':
		p.op('r', slot, 4)
	default:
		p.op('j', slot, 4)
	}
}

func (p *pickler) put() { p.memo('q', p.slots); p.slots++ }

func (p *pickler) write(v any) {
	switch v := v.(type) {
	case Raw:
		_, _ = p.WriteString(string(v))
	case int:
		if v < 256 {
			p.op('K', uint32(v), 1)
		} else {
			p.op('J', uint32(v), 4)
		}
	case float64:
		_, _ = p.Write(binary.BigEndian.AppendUint64(append(p.AvailableBuffer(), 'G'), math.Float64bits(v)))
	case string:
		p.op('X', uint32(len(v)), 4)
		p.write(Raw(v))
		p.put()
	case shared:
		if slot, ok := p.known[v]; ok {
			p.memo('h', slot)
		} else {
			p.known[v] = p.slots
			p.write(string(v))
		}
	case Dict:
		p.write(Raw("}"))
		p.put()
		p.write(Raw("("))
		for i := 0; i < len(v); i += 2 {
			p.write(shared(v[i].(string)))
			p.write(v[i+1])
		}
		p.write(Raw("u"))
	case List:
		p.write(repeated{len(v), func(i int) any { return v[i] }})
	case repeated:
		p.write(Raw("]"))
		p.put()
		for batch := 0; batch < v.n; batch += 1000 {
			p.write(Raw("("))
			for i := batch; i < min(v.n, batch+1000); i++ {
				p.write(v.item(i))
			}
			p.write(Raw("e"))
		}
	}
}

type repeated struct {
	n    int
	item func(int) any
}

// Write packs a value as torch.save does.
func Write(w io.Writer, root any) error {
	archive := zip.NewWriter(w)
	data, err := archive.CreateHeader(&zip.FileHeader{Name: "dump/data.pkl"})
	if err != nil {
		return err
	}
	p := pickler{Writer: bufio.NewWriter(data), known: map[shared]uint32{}}
	p.write(Raw("\x80\x02"))
	p.write(root)
	p.write(Raw("."))
	if err := p.Flush(); err != nil {
		return err
	}
	version, err := archive.CreateHeader(&zip.FileHeader{Name: "dump/version"})
	if err != nil {
		return err
	}
	_, _ = io.WriteString(version, "3\n")
	return archive.Close()
}

// Rollout is a made-up PD workload in the newest layout, in groups of four. Odd samples make two
// calls. Sample i decodes for 1 + i%4 seconds in each.
func Rollout(step, samples int) Dict {
	random := rand.New(rand.NewPCG(1, 2))
	return Dict{"rollout_id", step, "samples", repeated{samples, func(i int) any {
		const tokens = 760
		return Dict{
			"index", step*samples + i, "group_index", i / 4, "prompt", fmt.Sprint("question ", i), "status", shared("completed"),
			"tokens", repeated{tokens + 400, func(int) any { return random.IntN(150_000) }},
			"rollout_log_probs", repeated{tokens, func(int) any { return -random.Float64() }},
			"loss_mask", repeated{tokens, func(int) any { return 1 }},
			"response", strings.Repeat("so ", tokens), "reward", float64(i%4) / 4, "metadata", Dict{"source", shared("math")},
			"trace", Dict{"version", 1, "trace_id", shared(fmt.Sprintf("%032x", i)), "events", events(1.7e9+float64(step*1000+i/4)/100, i)},
		}
	}}}
}

func events(start float64, sample int) (all List) {
	var open []shared
	span := func(name string, from float64, attrs Dict, inside func() float64) float64 {
		id := shared(fmt.Sprintf("%016x%016x", sample, len(all)))
		event := func(kind string, at float64, more ...any) {
			all = append(all, append(Dict{"type", shared(kind), "name", shared(name), "ts", at, "trace_id", shared(fmt.Sprintf("%032x", sample)),
				"sample_id", sample, "group_id", sample / 4, "attempt", 0, "span_id", id}, more...))
		}
		if len(open) > 0 {
			event("span_start", from, "parent_span_id", open[len(open)-1])
		} else {
			event("span_start", from)
		}
		open = append(open, id)
		end := inside()
		open = open[:len(open)-1]
		event("span_end", end, "attrs", attrs)
		return end
	}
	side := func(name string, at float64, phases ...any) float64 {
		return span("sglang_pd_"+name, at, Dict{"phase", shared(name)}, func() float64 {
			for i := 0; i < len(phases); i += 2 {
				key, length := fmt.Sprint("pd_", name, "_", phases[i]), phases[i+1].(float64)
				at = span("sglang_"+key, at, Dict{key + "_duration", length}, func() float64 { return at + length })
			}
			return at
		})
	}
	span("generate_and_rm_group", start, nil, func() float64 {
		span("generate_and_rm", start, nil, func() float64 {
			at, decode := start, float64(1+sample%4)
			for range 1 + sample%2 {
				at = span("sglang_generate", at, Dict{"prompt_tokens", 400, "completion_tokens", 760, "queue_time", 0.02, "finish_reason", shared("stop")}, func() float64 {
					prefilled := side("prefill", at, "bootstrap_queue", 0.05, "bootstrap", 0.045, "alloc_wait", 0.005, "forward", 0.3, "transfer_queue", 0.1)
					side("decode", prefilled, "prealloc", 0.04, "bootstrap", 0.01, "alloc_wait", 0.03, "transfer", 0.36, "forward", decode)
					return at + 0.45 + decode
				})
			}
			return span("reward_model", at, nil, func() float64 { return at + 0.05 })
		})
		return start + 9
	})
	return all
}
