package library

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"servescope/collector/archive"
	"servescope/collector/input"
	"servescope/collector/internal/bench"
	"servescope/collector/internal/files"
	"servescope/collector/run"
)

// joined is some new files together with the stored runs of the same benchmark.
type joined struct {
	// runs has the oldest first.
	runs      []run.Info
	originals []run.Original
	// known means that the only run has all the originals already.
	known bool
}

// join finds the stored runs that new files belong to.
func (l *Library) join(ctx context.Context, added run.Info) (joined, error) {
	related, err := l.runs.Related(ctx, added)
	if err != nil {
		return joined{}, err
	}
	for _, stored := range related {
		// A run whose rebuild failed is imported again, which replaces its stored copies.
		if all, ok := l.combine(ctx, added, stored); ok && len(without(all, stored.Originals)) == 0 && stored.RebuildError == "" {
			return joined{runs: []run.Info{stored}, known: true}, nil
		}
	}
	var j joined
	for _, stored := range related {
		if all, ok := l.combine(ctx, added, stored); ok {
			j.runs, added.Originals = append(j.runs, stored), all
			added.Benchmark.ID = cmp.Or(added.Benchmark.ID, stored.Benchmark.ID)
		}
	}
	j.originals = added.Originals
	return j, nil
}

// combine returns the files of two runs, if those are one benchmark. They are if they share a file or an id, and
// no file of one differs from that of the other except by being cut off.
func (l *Library) combine(ctx context.Context, added, stored run.Info) (all []run.Original, ok bool) {
	all = slices.Clone(added.Originals)
	ok = added.Benchmark.ID != "" && added.Benchmark.ID == stored.Benchmark.ID
	for _, old := range stored.Originals {
		switch i := slices.IndexFunc(all, func(o run.Original) bool { return o.Format == old.Format || o.Hash == old.Hash }); {
		case i < 0:
			all = append(all, old)
			continue
		case all[i].Hash == old.Hash:
		case all[i].Bytes < old.Bytes && l.isCutFrom(ctx, all[i], old):
			all[i] = old
		case all[i].Bytes <= old.Bytes || !l.isCutFrom(ctx, old, all[i]):
			return nil, false
		}
		ok = true
	}
	return all, ok
}

// isCutFrom reports whether one kept file is the beginning of another, but for a last line that may be damaged.
func (l *Library) isCutFrom(ctx context.Context, short, long run.Original) bool {
	stream := func(o run.Original, use func(io.Reader) error) error {
		file, err := files.Stat(l.runs.Path(o.Kept))
		if err != nil {
			return err
		}
		return file.Stream(input.NewMeter(ctx, 0, nil), use)
	}
	err := stream(short, func(a io.Reader) error {
		return stream(long, func(b io.Reader) error { return checkPrefix(bufio.NewReader(a), bufio.NewReader(b)) })
	})
	return err == nil
}

var errDiffers = errors.New("it differs")

// checkPrefix returns nil if long begins with short. short may end in a line end or zeros of its own.
func checkPrefix(short, long *bufio.Reader) error {
	for same := 0; ; same++ {
		a, err := short.ReadByte()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if b, other := long.ReadByte(); err != nil || other != nil {
			return cmp.Or(err, other)
		} else if a != b {
			rest, err := io.ReadAll(io.LimitReader(short, 1<<20))
			if same == 0 || len(bytes.Trim(append(rest, a), "\r\n\x00")) > 0 {
				return errDiffers
			}
			return err
		}
	}
}

// address returns a run's id and aliases. The id comes from the main file alone, so it is the same however
// the files were imported. Every id that some of the files have, or had, leads to the run too.
func (l *Library) address(ctx context.Context, tool *bench.Format, j joined) (id string, aliases []string, err error) {
	main := mainFile(tool, j.originals)
	id = idOf(main)
	if other, err := l.runs.Info(ctx, id); err != nil && !errors.Is(err, archive.ErrNotFound) {
		return "", nil, err
	} else if other.ID == id && !slices.ContainsFunc(j.runs, func(in run.Info) bool { return in.ID == id }) {
		id = idOf(j.originals...) // another run has that file among different ones
	}
	for _, old := range j.runs {
		if mainFile(tool, old.Originals).Hash == main.Hash { // it may have its id from an earlier version
			id = old.ID
		}
		aliases = append(append(aliases, old.ID), old.Aliases...)
	}
	for subset := 1; subset < 1<<len(j.originals); subset++ {
		var some []run.Original
		for i, original := range j.originals {
			if subset&(1<<i) != 0 {
				some = append(some, original)
			}
		}
		aliases = append(aliases, idOf(some...))
	}
	slices.Sort(aliases)
	return id, slices.DeleteFunc(slices.Compact(aliases), func(alias string) bool { return alias == id }), nil
}

func mainFile(tool *bench.Format, originals []run.Original) run.Original {
	return slices.MinFunc(originals, func(a, b run.Original) int {
		return slices.Index(tool.Files, a.Format) - slices.Index(tool.Files, b.Format)
	})
}

func idOf(originals ...run.Original) string {
	var hashes []string
	for _, original := range originals {
		hashes = append(hashes, original.Hash)
	}
	slices.Sort(hashes)
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(hashes, ""))))
}
