package library

import (
	"context"
	"path/filepath"

	"servescope/collector/internal/files"
	"servescope/collector/internal/format"
	"servescope/collector/run"
)

// Deprecated: Use package intake, or [Read].
func Find(root string) (all []File, err error) {
	if root, err = filepath.Abs(root); err != nil {
		return nil, err
	}
	found, err := files.Walk(root)
	for _, file := range found {
		all = append(all, File(file))
	}
	return all, err
}

// Deprecated: Use package intake. This plans only AIPerf's files.
func Plan(ctx context.Context, all []File) (jobs []Job, others []File) {
	var found []format.File
	for _, file := range all {
		if detected := format.Detect(ctx, files.File(file)); detected.Run == format.AIPerf {
			found = append(found, detected)
		} else {
			others = append(others, file)
		}
	}
	return plan(found), others
}

// Deprecated: It is only returned by [Find].
var ErrNotFile = files.ErrNotFile

// Deprecated: Use [Library.Load]. This also holds every request in memory, as the Data's Requests.
func (l *Library) Get(ctx context.Context, id string) (*run.Run, error) {
	r, err := l.Load(ctx, id)
	if err != nil {
		return nil, err
	}
	data := *r.Data
	if err := data.SetRequests(ctx); err != nil {
		return nil, err
	}
	return run.New(r.Info, &data), nil
}
