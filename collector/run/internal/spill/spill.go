// Package spill has a buffer that moves to a temporary file once it is large.
package spill

import (
	"bytes"
	"io"
	"os"
)

// MemoryBytes is how much a Buffer holds before it writes to its file.
const MemoryBytes = 1 << 20

// Buffer is written once, and then read.
type Buffer struct {
	// Scratch returns an unlinked file. If it is nil, everything stays in memory.
	Scratch func() (*os.File, error)

	pending []byte
	file    *os.File
	size    int64
}

// Write appends.
func (b *Buffer) Write(p []byte) (int, error) {
	b.pending, b.size = append(b.pending, p...), b.size+int64(len(p))
	if len(b.pending) < MemoryBytes || b.Scratch == nil {
		return len(p), nil
	}
	return len(p), b.flush()
}

func (b *Buffer) flush() (err error) {
	if b.file == nil {
		if b.file, err = b.Scratch(); err != nil {
			return err
		}
	}
	_, err = b.file.Write(b.pending)
	b.pending = b.pending[:0]
	return err
}

// Size returns how many bytes have been written.
func (b *Buffer) Size() int64 { return b.size }

// Reader ends the writing. The file stays open until Close, or until neither the Buffer nor the reader is in use.
func (b *Buffer) Reader() (*io.SectionReader, error) {
	if b.file == nil {
		return io.NewSectionReader(bytes.NewReader(b.pending), 0, b.size), nil
	}
	return io.NewSectionReader(b.file, 0, b.size), b.flush()
}

// Close frees the content.
func (b *Buffer) Close() {
	if b.file != nil {
		_ = b.file.Close() // nothing in it is needed any more
	}
	*b = Buffer{}
}
