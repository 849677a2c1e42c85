package pyjson

import (
	"bufio"
	"bytes"
	"io"
)

// Lines scans lines of up to MaxValueBytes. Unlike bufio.ScanLines alone, it does not search all of
// a long line again after every read.
func Lines(text io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(text)
	lines.Buffer(make([]byte, 64<<10), MaxValueBytes)
	var searched int
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	})
	return lines
}
