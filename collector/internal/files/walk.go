// Package files finds the files to import, and reads them unpacked and within the limits.
package files

import (
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// ErrNotFile means that a path leads to a pipe or a device, which cannot be read twice.
var ErrNotFile = errors.New("it is not a plain file")

// File is something to import.
type File struct {
	// Path is absolute on disk. An upload's is relative, and has the folders that the browser sent.
	Path string
	Size int64
	// Open may be a multipart.FileHeader's.
	Open func() (multipart.File, error)
}

// Stat returns the File at a path. An error does not name the path.
func Stat(path string) (File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return File{}, errors.Unwrap(err)
	} else if !info.Mode().IsRegular() {
		return File{}, ErrNotFile
	}
	return File{path, info.Size(), func() (multipart.File, error) { return os.Open(path) }}, nil
}

// Section returns a File of part of a file that is open already.
func Section(path string, content *io.SectionReader) File {
	return File{path, content.Size(), func() (multipart.File, error) {
		return unclosed{io.NewSectionReader(content, 0, content.Size())}, nil
	}}
}

type unclosed struct{ *io.SectionReader }

func (unclosed) Close() error { return nil }

// Walk lists a file, or those in a folder and below it. In a folder it leaves out what is hidden, pipes, and
// links to folders, which may loop. It may return both files and an error, which names its path.
func Walk(root string) ([]File, error) {
	if info, err := os.Stat(root); err == nil && info.IsDir() {
		return walkFolder(root)
	}
	file, err := Stat(root)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", root, err)
	}
	return []File{file}, nil
}

func walkFolder(folder string) (all []File, failures error) {
	entries, failures := os.ReadDir(folder)
	// Shorter names go first, which puts step 2 before step 10.
	slices.SortStableFunc(entries, func(a, b os.DirEntry) int { return len(a.Name()) - len(b.Name()) })
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		} else if entry.IsDir() {
			below, err := walkFolder(path)
			all, failures = append(all, below...), errors.Join(failures, err)
		} else if file, err := Stat(path); err == nil {
			all = append(all, file)
		}
	}
	return all, failures
}

// TotalSize adds up the sizes of files as they are stored.
func TotalSize(all []File) (size int64) {
	for _, file := range all {
		size += file.Size
	}
	return size
}
