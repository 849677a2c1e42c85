package notify

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Store keeps named records from one run to the next.
type Store interface {
	Load(ctx context.Context) (map[string][]byte, error)
	// Save deletes the records that are nil. It does all or nothing.
	Save(ctx context.Context, records map[string][]byte) error
}

// records has a *stored under incident/ID, a *change under queue/RECEIVER/SEQUENCE, and a
// storedReceiver under receiver/RECEIVER. None of them changes in place, so == tells what to save.
type records map[string]any

type storedReceiver struct{ Dropped int }

func (n *Notifier) records() records {
	all := records{}
	for _, in := range n.incidents.open {
		all["incident/"+in.Alert.Incident] = in.stored
	}
	for _, r := range n.receivers {
		all["receiver/"+r.key] = storedReceiver{r.dropped}
		for _, c := range r.queue {
			all[fmt.Sprintf("queue/%s/%d", r.key, c.Sequence)] = c
		}
	}
	return all
}

// save writes what differs from the last save that succeeded.
func (n *Notifier) save(ctx context.Context) error {
	n.saving.Lock()
	defer n.saving.Unlock()
	n.mu.Lock()
	var current records
	if n.unsaved {
		current, n.unsaved = n.records(), false
	}
	n.mu.Unlock()
	if current == nil {
		return nil
	}

	writes, err := differences(n.saved, current)
	if err == nil && len(writes) > 0 {
		err = n.config.Store.Save(ctx, writes)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.saveErr = err; err != nil {
		n.unsaved = true
		return err
	}
	n.saved = current
	return nil
}

func differences(saved, current records) (writes map[string][]byte, err error) {
	writes = map[string][]byte{}
	for name := range saved {
		if current[name] == nil {
			writes[name] = nil
		}
	}
	for name, record := range current {
		if saved[name] != record {
			if writes[name], err = json.Marshal(record); err != nil {
				return nil, err
			}
		}
	}
	return writes, nil
}

// recall reads the previous run's incidents and queues. Those of a receiver that is no longer named
// are deleted at the next save, and a new receiver is told of the incidents that are open.
func (n *Notifier) recall(ctx context.Context) error {
	loaded, err := n.config.Store.Load(ctx)
	n.saved = records{}
	for name, text := range loaded {
		record, failure := n.recallRecord(name, text)
		if n.saved[name] = record; failure != nil && err == nil {
			err = fmt.Errorf("%s: %w", name, failure)
		}
	}
	for _, r := range n.receivers {
		slices.SortFunc(r.queue, func(a, b *change) int { return cmp.Compare(a.Sequence, b.Sequence) })
		if loaded["receiver/"+r.key] != nil {
			continue
		}
		var open []*change
		for _, in := range n.incidents.inOrder(func(*incident) bool { return true }) {
			open = append(open, &change{Event: began, At: in.Alert.At, After: in.Alert})
		}
		n.enqueue(open, r)
	}
	return err
}

var errIncomplete = errors.New("the record is incomplete")

func (n *Notifier) recallRecord(name string, text []byte) (any, error) {
	kind, rest, _ := strings.Cut(name, "/")
	key, _, _ := strings.Cut(rest, "/")
	i := slices.IndexFunc(n.receivers, func(r *receiver) bool { return r.key == key })
	switch {
	case kind == "incident":
		s := new(stored)
		if err := json.Unmarshal(text, s); err != nil || s.Alert == nil {
			return nil, cmp.Or(err, errIncomplete)
		}
		n.incidents.recall(s, n.config.Now())
		return s, nil
	case kind == "queue" && i >= 0:
		c := new(change)
		if err := json.Unmarshal(text, c); err != nil || c.subject() == nil {
			return nil, cmp.Or(err, errIncomplete)
		}
		n.receivers[i].queue, n.sequence = append(n.receivers[i].queue, c), max(n.sequence, c.Sequence)
		return c, nil
	case kind == "receiver" && i >= 0:
		var r storedReceiver
		err := json.Unmarshal(text, &r)
		n.receivers[i].dropped = r.Dropped
		return r, err
	}
	return nil, nil
}
