package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"servescope/collector"
	"servescope/collector/archive"
	"servescope/collector/datadir"
	"servescope/collector/finding"
	"servescope/collector/history"
	"servescope/collector/intake"
	"servescope/collector/journal"
	"servescope/collector/replay"
	runlibrary "servescope/collector/run/library"
	"servescope/collector/source"
)

// The shares of --retention-size, in percent. Imports have none, since they are never deleted to make room.
const historyShare, liveShare, archiveShare, baselinesShare = 58, 20, 20, 2

func (s *settings) bytesOf(share int64) int64 {
	return max(1, int64(s.retentionSize.Base2Bytes)/100*share)
}
func (s *settings) liveBytes() int64 { return s.bytesOf(liveShare) }

// storageCaption tells viewers where history is kept.
func (s *settings) storageCaption(dir string) string {
	var earlier string
	if s.prometheus != "" {
		earlier = " Earlier times are read from Prometheus."
	}
	switch {
	case s.remote.store != nil:
		return fmt.Sprintf("History is kept in the remote store at %s, and shown for %s.%s", s.remote.store.Query, &s.retention, earlier)
	case s.demo > 0:
		return "Simulated history is kept in a temporary folder until the demo stops."
	}
	return fmt.Sprintf("History is kept in %s for %s, up to %s.%s", dir, &s.retention, s.retentionSize.Base2Bytes, earlier)
}

// claimFolder takes the data folder for this server.
func claimFolder(s *settings, log *slog.Logger, cleanup *closers) (*datadir.Folder, error) {
	dir, err := filepath.Abs(s.dataDir)
	if err != nil {
		return nil, err
	}
	if s.demo > 0 {
		if dir, err = os.MkdirTemp("", "servescope-demo-"); err != nil {
			return nil, err
		}
		cleanup.add(func() error { return os.RemoveAll(dir) })
	}
	folder, err := datadir.Claim(dir, log)
	if err != nil {
		return nil, fmt.Errorf("%w (choose another folder with --data-dir)", err)
	}
	cleanup.add(folder.Close)
	return folder, nil
}

// serverStores are all that a server keeps.
type serverStores struct {
	library
	folder    *datadir.Folder
	archive   *archive.Archive
	history   *history.Store
	baselines *archive.Baselines
}

// openStores sets aside any store that is damaged.
func openStores(ctx context.Context, s *settings, thresholds *finding.Thresholds, log *slog.Logger, cleanup *closers, stderr io.Writer) (stores serverStores, err error) {
	if stores.folder, err = claimFolder(s, log, cleanup); err != nil {
		return stores, err
	}
	if err := archive.CheckVersions(ctx, stores.folder.Path); err != nil {
		return stores, err
	}
	if stores.archive, err = openIn(ctx, stores.folder, archive.File, archive.Open, cleanup); err != nil {
		return stores, err
	}
	if stores.baselines, err = openIn(ctx, stores.folder, archive.BaselinesFile, archive.OpenBaselines, cleanup); err != nil {
		return stores, err
	}
	quiet := slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	retention := time.Duration(s.retention.Duration)
	openHistory := func(_ context.Context, dir string) (*history.Store, error) {
		if s.remote.store != nil {
			return history.OpenRemote(*s.remote.store, retention, quiet), nil
		}
		return history.Open(dir, history.Limits{Retention: retention, Bytes: s.bytesOf(historyShare)}, quiet)
	}
	if stores.history, err = openIn(ctx, stores.folder, "history", openHistory, cleanup); err != nil {
		return stores, err
	}
	if stores.library, err = openImports(ctx, stores.folder, thresholds, cleanup); err != nil {
		return stores, err
	}
	// Any upload that lies here was left by a server that was killed.
	if err := os.RemoveAll(stores.Spool); !datadir.IsUnwritable(err) {
		return stores, err
	}
	return stores, nil
}

// connect makes the stores the loop's sinks, and gives it what the previous run left in them.
func (stores serverStores) connect(ctx context.Context, s *settings, loop *collector.Options) {
	frameBytes := stores.archive.LimitSize(s.bytesOf(archiveShare))
	stores.baselines.LimitSize(s.bytesOf(baselinesShare))
	// This applies a lower size, even if there is never anything to save. Later saves report any failure.
	_ = stores.baselines.Save(ctx, loop.Now(), nil)
	events, previous := journal.NewSink(ctx, stores.archive, loop.Retention, loop.Now())
	pages := replay.NewSink(stores.archive, replay.Limits{Poll: s.poll, Retention: loop.Retention, Bytes: frameBytes})
	baselines, err := loop.Assessor.KeepBaselines(ctx, stores.baselines)
	if err != nil {
		loop.Log.Warn("some learnt speeds could not be read, and will be learnt again", "error", err)
	}
	loop.Sinks, loop.Previous = []source.Sink{history.NewSink(stores.history), events, pages, baselines}, previous
	loop.Warnings = []func() []string{events.Warnings, stores.history.Warnings, stores.folder.Warnings}
}

func openIn[Store io.Closer](ctx context.Context, folder *datadir.Folder, name string, open func(context.Context, string) (Store, error), cleanup *closers) (Store, error) {
	store, err := datadir.Open(ctx, folder, name, open)
	if err == nil {
		cleanup.add(store.Close)
	}
	return store, err
}

// library is the stores that imports go to. Several processes may have it open.
type library struct {
	intake.Intake
	traces *archive.Traces
	runs   *runlibrary.Library
}

// openLibrary opens the imports for a command, which may run beside the folder's server.
func openLibrary(ctx context.Context, s *settings, cleanup *closers) (library, error) {
	limits, err := s.readThresholds()
	if err := cmp.Or(err, archive.CheckVersions(ctx, s.dataDir)); err != nil {
		return library{}, err
	}
	lib, err := openImports(ctx, &datadir.Folder{Path: s.dataDir}, limits, cleanup)
	if errors.Is(err, datadir.ErrDamaged) {
		err = fmt.Errorf("%w (a server sets it aside when it starts on this folder)", err)
	}
	return lib, err
}

// openImports is where each kind of import joins the commands and the upload route.
func openImports(ctx context.Context, folder *datadir.Folder, limits *finding.Thresholds, cleanup *closers) (lib library, err error) {
	if lib.traces, err = openIn(ctx, folder, archive.TracesFolder, archive.OpenTraces, cleanup); err != nil {
		return lib, err
	}
	if lib.runs, err = openIn(ctx, folder, archive.RunsFolder, runlibrary.Open, cleanup); err != nil {
		return lib, err
	}
	lib.Spool = filepath.Join(folder.Path, "incoming-uploads")
	lib.Kinds = []intake.Kind{intake.Runs(lib.runs, limits), intake.Traces(lib.traces)}
	return lib, nil
}
