package finding

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/internal/baseline"
	"servescope/collector/source"
)

// BaselineStore keeps what has been learnt, as JSON by name.
type BaselineStore interface {
	Load(ctx context.Context) (map[string][]byte, error)
	// Save deletes those that are nil.
	Save(ctx context.Context, at time.Time, baselines map[string][]byte) error
}

const (
	maxSavedPerPoll = 200
	// A baseline is saved after each of its first windows, and then every saveEvery.
	youngWindows, saveEvery = 20, 5 * time.Minute
	// A baseline that no Instance has used for so long leaves memory.
	unusedOwnFor, unusedClassFor = time.Hour, 30 * 24 * time.Hour
	// An Instance stays the example of its class until it has had no traffic for handOverAfter.
	handOverAfter = 10 * time.Minute
	// maxReleased is how many baselines of gone Instances are kept, in case those come back.
	maxReleased = 200
	// maxClasses bounds the classes where each model has a new name. Those that were used last are kept.
	maxClasses = 2 * fleet.MaxModels
	// maxForgotten bounds the deletions that wait while the store is slow.
	maxForgotten = 20_000
)

// baselines has a model for each Instance, and one for each class of engine that new Instances inherit.
type baselines struct {
	byName map[string]*keptBaseline
	// released are those of gone Instances, oldest first. forgotten are names that the store has yet to delete.
	released  []*keptBaseline
	forgotten []string
	prunedAt  time.Time
	store     BaselineStore
	// saving keeps an older save from overwriting a newer one.
	saving sync.Mutex
}

type keptBaseline struct {
	model *baseline.Model
	// name is set while an Instance uses it as its own, and afterwards.
	name string
	// example is the Instance whose model a class has. It is zero for an Instance's own.
	example        fleet.Key
	isClass, dirty bool
	// settled marks one that was saved by an earlier run or accepted by an operator.
	settled         bool
	usedAt, savedAt time.Time
}

// ownName changes with the Instance's model, role and GPUs. A new version or setting keeps the name,
// since that is a change to be judged.
func ownName(in *fleet.Instance) string {
	return fmt.Sprintf("instance %q %q %q %s %s", in.Proxy, in.ID, in.Model, in.Role(), gpusInName(in.GPUSet()))
}

// className takes the size of the KV cache as a sign of the hardware where the GPUs are unknown.
func className(in *fleet.Instance) string {
	hardware := in.GPUSet()
	if capacity, ok := in.Gauge(fleet.KVCapacity).Get(); ok && hardware == (fleet.GPUSet{}) {
		hardware.Model = fmt.Sprintf("KV class %.0f", 2*math.Log2(capacity))
	}
	return fmt.Sprintf("class %q %s %s %d %s", in.Model, in.Role(), in.Engine.Members[0].Kind, in.Engine.Engines(), gpusInName(hardware))
}

// gpusInName is part of the names under which baselines are stored.
func gpusInName(gpus fleet.GPUSet) string { return fmt.Sprintf("%d×%q", gpus.Count, gpus.Model) }

// observe feeds an Instance's baseline, which it first finds, inherits or starts.
func (b *baselines) observe(in *fleet.Instance, state *instanceState, limits slowForLoadLimits, now time.Time) {
	if identity := (baselineIdentity{in.Model, in.Role(), in.GPUSet()}); state.baseline == nil || state.identity != identity {
		state.baseline, state.identity = b.open(in, state, identity), identity
		state.speed = speedState{model: state.baseline.model}
	}
	state.baseline.usedAt = now
	if !state.speed.observe(in.Engine, limits, now) {
		return
	}
	state.baseline.dirty = true
	if model := state.speed.model; model.Ready() {
		name := className(in)
		if class := b.byName[name]; class == nil || class.example == in.Key || class.example == (fleet.Key{}) || now.Sub(class.usedAt) > handOverAfter {
			b.byName[name] = &keptBaseline{model: model, example: in.Key, isClass: true, dirty: true, usedAt: now, savedAt: cmp.Or(class, &keptBaseline{}).savedAt}
		}
	}
}

type baselineIdentity struct {
	model string
	role  fleet.Role
	gpus  fleet.GPUSet
}

func (b *baselines) open(in *fleet.Instance, state *instanceState, identity baselineIdentity) *keptBaseline {
	name := ownName(in)
	if own := b.byName[name]; own != nil {
		own.name, b.released = name, slices.DeleteFunc(b.released, func(kept *keptBaseline) bool { return kept == own })
		return own
	}
	own := &keptBaseline{model: &baseline.Model{}, name: name}
	earlier := state.identity
	earlier.gpus = cmp.Or(earlier.gpus, identity.gpus)
	switch class := b.byName[className(in)]; {
	case state.baseline != nil && earlier == identity && state.baseline.model.Ready(): // its GPUs have only now been reported
		own.model = state.baseline.model
	case class != nil:
		own.model = class.model.Clone()
	}
	b.byName[name] = own
	return own
}

// release takes the baseline from an Instance that has gone.
func (b *baselines) release(state *instanceState, now time.Time) {
	if state.baseline != nil {
		state.baseline.usedAt, b.released = now, append(b.released, state.baseline)
		state.baseline, state.speed = nil, speedState{}
	}
}

// prune deletes an Instance's baseline from the store only if it was seen to go. Any other may be of a
// source that is down, or that this run does not watch.
func (b *baselines) prune(instances map[fleet.Key]*instanceState, now time.Time) {
	for len(b.released) > maxReleased || len(b.released) > 0 && now.Sub(b.released[0].usedAt) > unusedOwnFor {
		b.forget(b.released[0].name)
		b.released = slices.Delete(b.released, 0, 1)
	}
	if now.Sub(b.prunedAt) < saveEvery {
		return
	}
	b.prunedAt = now
	for _, state := range instances {
		if state.baseline != nil {
			state.baseline.usedAt = now
		}
	}
	maps.DeleteFunc(b.byName, func(_ string, kept *keptBaseline) bool {
		kept.usedAt = cmp.Or(kept.usedAt, now)
		return now.Sub(kept.usedAt) > unusedClassFor || !kept.isClass && now.Sub(kept.usedAt) > unusedOwnFor
	})
	classes := slices.DeleteFunc(slices.Collect(maps.Keys(b.byName)), func(name string) bool { return !b.byName[name].isClass })
	slices.SortFunc(classes, func(x, y string) int { return b.byName[y].usedAt.Compare(b.byName[x].usedAt) })
	for _, name := range classes[min(len(classes), maxClasses):] {
		b.forget(name)
	}
}

// forget also deletes a name from the store, at the next save.
func (b *baselines) forget(name string) {
	if delete(b.byName, name); b.store != nil && len(b.forgotten) < maxForgotten {
		b.forgotten = append(b.forgotten, name)
	}
}

// KeepBaselines loads what earlier runs learnt, and returns the Sink that saves what this one does.
// The Sink works even if loading fails.
func (a *Assessor) KeepBaselines(ctx context.Context, store BaselineStore) (source.Sink, error) {
	a.baselines.store = store
	saved, err := store.Load(ctx)
	for name, data := range saved {
		if model, isModel := strings.CutPrefix(name, modelPrefix); isModel {
			if unreadable := a.restoreModel(model, data); unreadable != nil {
				err = fmt.Errorf("%s: %w", name, unreadable)
			}
			continue
		}
		kept := &keptBaseline{model: &baseline.Model{}, isClass: strings.HasPrefix(name, "class "), settled: true}
		if unreadable := json.Unmarshal(data, kept.model); unreadable != nil {
			err = fmt.Errorf("%s: %w", name, unreadable)
		} else if kept.model.Windows > 0 || !kept.isClass {
			a.baselines.byName[name] = kept
		}
	}
	return baselineSink{a}, err
}

// Adopt takes over what another Assessor has learnt of the same Instances from a longer past. That one
// must have finished. Adopt is safe for concurrent use.
func (a *Assessor) Adopt(other *Assessor) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.adoptModels(other)
	for name, own := range a.baselines.byName {
		if theirs := other.baselines.byName[name]; theirs != nil && theirs.model.Ready() && !own.isClass && !own.settled {
			*own.model, own.dirty = *theirs.model.Clone(), true
		}
	}
}

type baselineSink struct{ *Assessor }

func (baselineSink) Failure() string { return "Learnt speeds and SLO budgets are not being saved" }

func (s baselineSink) Write(ctx context.Context, update source.Update) error {
	now := update.Snapshot.At
	return s.saveBaselines(ctx, now, maxSavedPerPoll, func(kept *keptBaseline) bool {
		return kept.model.Windows <= youngWindows || now.Sub(kept.savedAt) >= saveEvery
	})
}

func (a *Assessor) saveBaselines(ctx context.Context, now time.Time, limit int, due func(*keptBaseline) bool) error {
	a.baselines.saving.Lock()
	defer a.baselines.saving.Unlock()
	taken, encoded := []*keptBaseline{}, map[string][]byte{}
	a.mu.Lock()
	for _, name := range a.baselines.forgotten {
		if a.baselines.byName[name] == nil {
			encoded[name] = nil
		}
	}
	a.baselines.forgotten = nil
	for name, kept := range a.baselines.byName {
		if kept.dirty && len(taken) < limit && due(kept) {
			if data, err := json.Marshal(kept.model); err == nil { // fails only on a number that is not finite
				encoded[name] = data
			}
			kept.dirty, kept.savedAt, taken = false, now, append(taken, kept)
		}
	}
	a.encodeModels(encoded, now)
	a.mu.Unlock()
	if len(encoded) == 0 || a.baselines.store == nil {
		return nil
	}
	err := a.baselines.store.Save(ctx, now, encoded)
	if err != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		for _, kept := range taken {
			kept.dirty, kept.savedAt = true, time.Time{}
		}
	}
	return err
}

// AcceptNewNormal forgets how fast some Instances were, so that they learn it anew. It is safe for
// concurrent use, and returns once that is saved.
func (a *Assessor) AcceptNewNormal(ctx context.Context, instances []*fleet.Instance, now time.Time) error {
	a.mu.Lock()
	for _, in := range instances {
		state := a.instances[in.Key]
		if state == nil || state.baseline == nil || in.Engine == nil {
			continue
		}
		state.baseline.model, state.baseline.dirty, state.baseline.settled = &baseline.Model{}, true, true
		state.speed, state.acceptance, state.hits, state.firstTokens = speedState{model: state.baseline.model}, acceptanceState{}, usualLevel{}, usualLevel{}
		// New Instances must not inherit the old normal either, unless another Instance still lives by it.
		if class := a.baselines.byName[className(in)]; class != nil && (class.example == in.Key || a.instances[class.example] == nil || a.instances[class.example].baseline == nil) {
			class.model, class.example, class.dirty = &baseline.Model{}, in.Key, true
		}
	}
	a.mu.Unlock()
	return a.saveBaselines(ctx, now, math.MaxInt, func(kept *keptBaseline) bool { return kept.model.Windows <= youngWindows })
}
