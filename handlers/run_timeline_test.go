package handlers

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"servescope/collector/run"
)

func TestOnlyLongTimelinesWaitForEachOther(t *testing.T) {
	recorder := run.NewRecorder(nil)
	for i := range int64(longTimelineSpans) {
		// The first row has one request, and the second all the others.
		request := run.Request{Conversation: []string{"short", "long"}[min(i, 1)], Start: time.Unix(1+i, 0), End: time.Unix(2+i, 0)}
		if err := recorder.Add(&request); err != nil {
			t.Fatal(err)
		}
	}
	records, err := recorder.Records(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		queues, loaded := newWorkQueues(false), make(chan *runRows, 10)
		wantLoaded := func(want int, ids ...int64) {
			t.Helper()
			go func(ctx context.Context) {
				rows := &runRows{Rows: records.Rows(), long: turn{queue: queues.timelines}}
				if _, err := rows.Load(ctx, ids); err == nil {
					loaded <- rows
				}
			}(t.Context())
			if synctest.Wait(); len(loaded) != want {
				t.Errorf("after the rows %v, %d timelines are loaded, want %d", ids, len(loaded), want)
			}
		}
		wantLoaded(1, 1, 2)
		wantLoaded(2, 2, 1)
		wantLoaded(2, 1, 2)
		wantLoaded(3, 2)
		(<-loaded).long.leave()
		wantLoaded(4, 1)
	})
}
