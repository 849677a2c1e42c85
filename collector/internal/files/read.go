package files

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"servescope/collector/fleet"
	"servescope/collector/input"
)

const bufferBytes = 256 << 10

// Scratch makes an unlinked temporary file.
type Scratch func() (*os.File, error)

// Text returns content as UTF-8, if a byte-order mark says that it is something else.
func Text(content io.Reader) io.Reader {
	return transform.NewReader(content, unicode.BOMOverride(transform.Nop))
}

// Head returns the beginning of the file, unpacked and as Text. With an error, it returns what came before it.
func (f File) Head(ctx context.Context) (head []byte, err error) {
	err = f.open(func(stored *io.SectionReader) error {
		content, err := unpack(input.NewMeter(ctx, 0, nil), stored)
		if err == nil {
			head, err = io.ReadAll(Text(io.LimitReader(content, input.HeadBytes)))
		}
		return err
	})
	return head, err
}

// Stream calls use with the unpacked content. The meter counts the bytes as they are stored.
func (f File) Stream(meter *input.Meter, use func(io.Reader) error) error {
	return f.open(func(stored *io.SectionReader) error { return stream(meter, stored, use) })
}

// Seekable calls use with the unpacked content, for a reader that goes through it more than once. A gzipped
// file is unpacked into a scratch file.
func (f File) Seekable(ctx context.Context, scratch Scratch, use func(*io.SectionReader) error) error {
	return f.open(func(stored *io.SectionReader) error {
		switch {
		case isGzip(stored):
			return stream(input.NewMeter(ctx, 0, nil), stored, func(content io.Reader) error {
				copied, release, err := spool(content, scratch)
				if err != nil {
					return err
				}
				defer release()
				return use(copied)
			})
		case f.Size > input.MaxBytes:
			return input.ErrLarge
		}
		return use(stored)
	})
}

// Take is Stat, and also copies a pipe into a scratch file. Call release when the File is no longer needed.
func Take(path string, scratch Scratch) (file File, release func(), err error) {
	if file, err = Stat(path); !errors.Is(err, ErrNotFile) {
		return file, func() {}, err
	}
	pipe, err := os.Open(path)
	if err != nil {
		return file, nil, errors.Unwrap(err)
	}
	defer pipe.Close()
	copied, release, err := spool(pipe, scratch)
	if err != nil {
		return file, nil, err
	}
	return Section(path, copied), release, nil
}

// spool copies a stream into a scratch file.
func spool(content io.Reader, scratch Scratch) (_ *io.SectionReader, release func(), err error) {
	copied, err := scratch()
	if err != nil {
		return nil, nil, err
	}
	size, err := io.Copy(copied, io.LimitReader(content, input.MaxBytes+1))
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it is cut off")
	} else if size > input.MaxBytes {
		err = input.ErrLarge
	}
	if err != nil {
		return nil, nil, errors.Join(err, copied.Close())
	}
	return io.NewSectionReader(copied, 0, size), func() { copied.Close() }, nil
}

func (f File) open(use func(stored *io.SectionReader) error) error {
	file, err := f.Open()
	if named, ok := errors.AsType[*os.PathError](err); ok {
		return named.Err
	} else if err != nil {
		return err
	}
	defer file.Close()
	return use(io.NewSectionReader(file, 0, f.Size))
}

func isGzip(stored io.ReaderAt) bool {
	var magic [2]byte
	_, _ = stored.ReadAt(magic[:], 0) // reading the content reports any error
	return magic == [2]byte{0x1f, 0x8b}
}

func unpack(meter *input.Meter, stored *io.SectionReader) (io.Reader, error) {
	content := buffered(io.NewSectionReader(meter.Watch(stored), 0, stored.Size()), stored.Size())
	if !isGzip(stored) {
		return content, nil
	}
	return gzip.NewReader(content)
}

// buffered sizes the buffer by the file, since an import may have thousands of small ones.
func buffered(r io.Reader, size int64) *bufio.Reader {
	return bufio.NewReaderSize(r, int(min(size+1, bufferBytes)))
}

func stream(meter *input.Meter, stored *io.SectionReader, use func(io.Reader) error) error {
	if stored.Size() > input.MaxBytes {
		return input.ErrLarge
	} else if isGzip(stored) {
		if err := input.CheckGzip(io.NewSectionReader(stored, 0, stored.Size())); err != nil {
			return err
		}
	}
	content, err := unpack(meter, stored)
	if err != nil {
		return err
	}
	limited := &io.LimitedReader{R: content, N: input.MaxBytes + 1}
	if err = use(limited); limited.N == 0 {
		return input.ErrLarge
	}
	return err
}

// Tee is like io.TeeReader, but writes in another goroutine.
func Tee(from io.Reader, to io.Writer, use func(io.Reader) error) error {
	r, w := io.Pipe()
	written := make(chan error)
	go func() {
		err := fleet.CatchPanic(func() error {
			_, err := io.CopyBuffer(to, r, make([]byte, bufferBytes))
			return err
		})
		r.CloseWithError(err)
		written <- err
	}()
	// A panic in use must not leave the goroutine waiting on the pipe.
	err := fleet.CatchPanic(func() error { return use(bufio.NewReaderSize(io.TeeReader(from, w), bufferBytes)) })
	w.Close()
	return cmp.Or(<-written, err)
}
