package intake

import (
	"context"
	"errors"
	"maps"
	"slices"

	"servescope/collector/fleet"
)

// Deprecated: Use [fleet.ImportReceipt].
type Receipt = fleet.ImportReceipt

// Deprecated: Use [Item].
type Source = Item

// Deprecated: Use [ErrUnknownFormat].
var ErrForeign = ErrUnknownFormat

// withDeprecatedFields sets Import and Gather, for callers that still use a Kind by itself.
func withDeprecatedFields(kind Kind) Kind {
	alone := Intake{Kinds: []Kind{kind}}
	kind.Import = func(ctx context.Context, item Item) ([]fleet.ImportReceipt, error) { return alone.Import(ctx, item) }
	kind.Gather = func(ctx context.Context, items []Item) ([]fleet.ImportReceipt, []string, error) {
		b := alone.newBatch()
		receipts, _ := b.run(ctx, items) // the failures are joined below
		failures := slices.DeleteFunc(b.failures, func(err error) bool { return errors.Is(err, ErrUnknownFormat) })
		return receipts, slices.Collect(maps.Keys(b.taken)), errors.Join(failures...)
	}
	return kind
}

// gatherDeprecated offers the Items to each Kind that was made outside this package and has a Gather.
func (b *batch) gatherDeprecated(ctx context.Context, items []Item) {
	for _, kind := range b.Kinds {
		if kind.store == nil && kind.Gather != nil {
			receipts, taken, err := kind.Gather(ctx, items)
			b.add(receipts, err)
			for _, path := range taken {
				b.taken[path] = true
			}
		}
	}
}

// importDeprecated offers a file to each such Kind that has an Import, and reports whether one took it.
func (b *batch) importDeprecated(ctx context.Context, item Item, path string) bool {
	item.Path = path
	for _, kind := range b.Kinds {
		if kind.store == nil && kind.Import != nil {
			if receipts, err := kind.Import(ctx, item); !errors.Is(err, ErrUnknownFormat) {
				b.add(receipts, err)
				return true
			}
		}
	}
	return false
}
