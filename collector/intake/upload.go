package intake

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"mime"
	"mime/multipart"
	"os"
	"path/filepath"
	"strings"

	"servescope/collector/fleet"
	"servescope/collector/input"
	"servescope/collector/internal/files"
	"servescope/collector/internal/format"
)

// The limits of one upload.
const (
	maxFileBytes   = input.MaxBytes
	maxUploadFiles = 10_000
	MaxUploadBytes = 64 << 30
)

// Upload imports the files of a form. Their names may have folders in them, so that files which
// belong together stay together. Nothing is imported unless all of the form arrives.
func (in Intake) Upload(ctx context.Context, form *multipart.Reader) ([]fleet.ImportReceipt, error) {
	if err := os.MkdirAll(in.Spool, 0o700); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(in.Spool, "")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)

	var receipts []fleet.ImportReceipt
	var entries []os.DirEntry
	if err = receive(form, dir); err == nil {
		entries, err = os.ReadDir(dir)
	}
	if err == nil {
		items := make([]Item, len(entries))
		for i, entry := range entries {
			items[i] = Item{Path: filepath.Join(dir, entry.Name()), Uploaded: true}
		}
		receipts, err = in.Import(ctx, items...)
	}
	if err != nil {
		err = uploadError{err, dir}
	}
	return receipts, err
}

// uploadError removes the temporary folder from a message, so that files have the names that the sender gave.
type uploadError struct {
	cause error
	dir   string
}

func (e uploadError) Error() string {
	return strings.NewReplacer(e.dir+string(filepath.Separator), "", e.dir, "the upload").Replace(e.cause.Error())
}

func (e uploadError) Unwrap() error { return e.cause }

func receive(form *multipart.Reader, dir string) error {
	for count := 0; ; {
		part, err := form.NextPart()
		switch {
		case err == io.EOF && count == 0: // a wrapped EOF is a form that was cut off
			return errors.New("no file was sent")
		case err == io.EOF:
			return nil
		case err != nil:
			return fmt.Errorf("the upload broke off: %w", err)
		}
		// Part.FileName would drop the folders.
		_, params, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		name := params["filename"]
		if name == "" {
			continue
		}
		if count++; count > maxUploadFiles {
			return fmt.Errorf("the upload has more than the limit of %d files", maxUploadFiles)
		}
		if !filepath.IsLocal(name) {
			name = part.FileName()
		}
		if err := save(part, dir, name); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
}

func save(content io.Reader, dir, name string) error {
	if !filepath.IsLocal(name) {
		return errors.New("it is not a file's name")
	}
	path := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return errors.New("the upload has two files of this name")
	} else if err != nil {
		return err
	}
	size, err := io.Copy(file, io.LimitReader(content, maxFileBytes+1))
	if unwritten, ok := errors.AsType[*fs.PathError](err); ok {
		err = unwritten.Err
	} else if err != nil {
		err = fmt.Errorf("the upload broke off: %w", err)
	} else if size > maxFileBytes {
		err = errTooLarge
	}
	return errors.Join(err, file.Close())
}

var errTooLarge = fmt.Errorf("it is larger than the limit of %d GiB", maxFileBytes>>30)

// Send writes files, and the files of folders, as the form that Upload reads, and closes it.
func Send(form *multipart.Writer, items ...Item) error {
	for _, item := range items {
		root := absolute(item.Path)
		found, err := files.Walk(root)
		if errors.Is(err, files.ErrNotFile) {
			found, err = []files.File{{Path: root, Open: func() (multipart.File, error) { return os.Open(root) }}}, nil
		} else if len(found) == 1 && found[0].Path == root && format.Detect(context.Background(), found[0]).Trace != nil {
			root = filepath.Dir(root) // the folder says which training run a dump belongs to
		}
		for _, file := range found {
			if err == nil {
				err = send(form, file, relativeTo(root, file.Path), item.Progress)
			}
		}
		if err != nil {
			return err
		}
	}
	return form.Close()
}

func send(form *multipart.Writer, file files.File, name string, progress func(string, float64)) error {
	if file.Size > maxFileBytes {
		return fmt.Errorf("%s: %w", file.Path, errTooLarge)
	}
	content, err := file.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	part, err := form.CreateFormFile("file", input.Printable(name))
	for sent := int64(0); err == nil; {
		var n int64
		n, err = io.CopyN(part, content, max(1<<20, file.Size/100))
		if sent += n; progress != nil {
			progress(file.Path, float64(sent)/float64(max(1, sent, file.Size)))
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
