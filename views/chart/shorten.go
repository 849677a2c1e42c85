package chart

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// wordPattern matches a word of a name with the separators before it. "4.5 requests/s", "concurrency 8"
// and "Qwen2.5" are each one word.
var wordPattern = regexp.MustCompile(`[^\pL\pN]*(?:[\d.]+ \pL+/\pL+|\pL+ \d+\b|[\pL\pN]+(?:\.\pN+\pL?)*)[)\]]*|[^\pL\pN]+$`)

// maxWords bounds the work on one name. The rest of a longer name counts as one word.
const maxWords = 64

// Shorten cuts names to a width in pixels so that those that differ still do. It first leaves out the
// words that most of the long names share, such as the model and the Deployment in the names of pods.
func Shorten(names []string, width int) []string {
	short := make([]string, len(names))
	long := map[string][]string{}
	uses := map[string]int{}
	for i, name := range names {
		short[i] = oneLine(name)
		if _, seen := long[short[i]]; !seen && TextWidth(short[i]) > width {
			long[short[i]] = splitWords(short[i])
			for _, word := range slices.Compact(slices.Sorted(slices.Values(long[short[i]]))) {
				uses[word]++
			}
		}
	}
	// owners has the name that each text stands for.
	owners := map[string]string{}
	for _, name := range short {
		if long[name] == nil {
			owners[name] = name
		}
	}
	for i, name := range short {
		if long[name] == nil {
			continue
		}
		kept := dropShared(long[name], uses, len(long), width)
		short[i] = ellipsise(kept, width)
		for n := 2; cmp.Or(owners[short[i]], name) != name; n++ {
			number := fmt.Sprintf(" #%d", n)
			short[i] = ellipsise(kept, width-TextWidth(number)) + number
		}
		owners[short[i]] = name
	}
	return short
}

func splitWords(name string) []string {
	words := wordPattern.FindAllString(name, maxWords)
	if rest := name[len(strings.Join(words, "")):]; rest != "" {
		words = append(words, rest)
	}
	return words
}

// dropShared leaves out the words that all names have, and then the most used, until the name fits.
func dropShared(words []string, uses map[string]int, names, width int) string {
	order := make([]int, len(words))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return uses[words[b]] - uses[words[a]] })
	dropped := make([]bool, len(words))
	// One word always stays.
	for _, i := range order[:len(order)-1] {
		if n := uses[words[i]]; n == 1 || n < names && TextWidth(joinWords(words, dropped)) <= width {
			break
		}
		dropped[i] = true
	}
	return joinWords(words, dropped)
}

func joinWords(words []string, dropped []bool) string {
	var text strings.Builder
	for i, word := range words {
		switch afterGap := i > 0 && dropped[i-1]; {
		case dropped[i] && !afterGap:
			text.WriteString("…")
		case dropped[i]:
		case afterGap:
			text.WriteString(strings.TrimLeft(word, " -_./:,·"))
		default:
			text.WriteString(word)
		}
	}
	return text.String()
}
