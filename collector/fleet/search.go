package fleet

import (
	"slices"
	"strings"
)

// searchIndex has the text in which each of a Snapshot's Instances is searched. What many have in
// common, such as their hardware, is kept and searched once.
type searchIndex struct {
	shared []string
	// own and sharedIndex go with the Instances.
	own         []string
	sharedIndex []int
}

func newSearchIndex(instances []*Instance) *searchIndex {
	index := &searchIndex{own: make([]string, len(instances)), sharedIndex: make([]int, len(instances))}
	known := map[string]int{}
	var text []byte
	for i, in := range instances {
		text = in.appendOwnText(text[:0])
		index.own[i] = normalize(string(text))

		text = in.appendSharedText(text[:0])
		at, seen := known[string(text)]
		if !seen {
			// The badges take long to word, and follow from the text.
			badges := in.Machine.Badges()
			at, known[string(text)] = len(index.shared), len(index.shared)
			index.shared = append(index.shared, normalize(string(appendLines(text, badges.CPU, badges.GPU, badges.NIC))))
		}
		index.sharedIndex[i] = at
	}
	return index
}

// matcher returns a function that reports whether the Instance at an index has all the words.
func (x *searchIndex) matcher(words []string) func(int) bool {
	lacking := make([][]string, len(x.shared))
	for i, text := range x.shared {
		lacking[i] = slices.DeleteFunc(slices.Clone(words), func(word string) bool { return strings.Contains(text, word) })
	}
	return func(i int) bool {
		return !slices.ContainsFunc(lacking[x.sharedIndex[i]], func(word string) bool { return !strings.Contains(x.own[i], word) })
	}
}

func (in *Instance) appendOwnText(text []byte) []byte {
	text = appendLines(appendLines(text, in.ID, in.Address(), in.Machine.Hostname), in.Tags...)
	for name, value := range in.Labels {
		text = appendLines(append(append(text, name...), '='), value)
	}
	return text
}

func (in *Instance) appendSharedText(text []byte) []byte {
	m := &in.Machine
	text = appendLines(text, in.Model, string(in.Lifecycle), m.CPU.Model)
	if in.Engine != nil {
		text = appendLines(text, string(in.Role()), in.Engine.Members[0].Kind.Title())
	}
	for i := range m.GPUs.Devices {
		if text = appendLines(text, m.GPUs.Devices[i].Model); m.GPUs.Devices[i].Lost {
			text = appendLines(text, "lost")
		}
	}
	if len(m.GPUs.Devices) == 0 {
		text = appendLines(text, m.GPUs.emptyBadge())
	}
	for i := range m.NICs.Devices {
		text = appendLines(text, m.NICs.Devices[i].Model, m.NICs.Devices[i].Driver)
	}
	if len(m.NICs.Devices) == 0 {
		text = appendLines(text, m.NICs.emptyBadge())
	}
	return text
}

func appendLines(text []byte, lines ...string) []byte {
	for _, line := range lines {
		text = append(append(text, line...), '\n')
	}
	return text
}

// normalize lets 8xa800 find 8×A800.
func normalize(text string) string { return strings.ReplaceAll(strings.ToLower(text), "×", "x") }
