package archive

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"servescope/collector/fleet"
)

func open(t *testing.T, path string) *Archive {
	t.Helper()
	a, err := Open(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { a.Close() })
	return a
}

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "my data? 100% #1.db") }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func save(t *testing.T, a *Archive, second int64, key fleet.Key, state fleet.State) {
	t.Helper()
	check(t, a.Save(t.Context(), time.Unix(second, 0), []*fleet.Instance{{Key: key, State: state}}))
}

func TestFindAfterReopening(t *testing.T) {
	const id = "上海/a'; DROP TABLE instances; --\x00%"
	path := newPath(t)
	first := open(t, path)
	save(t, first, 2, fleet.Key{Proxy: "east", ID: id}, fleet.Alive)
	save(t, first, 1, fleet.Key{Proxy: "west", ID: id}, fleet.Alive)
	check(t, first.Close())

	a := open(t, path)
	for _, test := range []struct{ id, proxy, want string }{
		{id, "west", "west"}, {id, "", "east"}, {id, "north", ""}, {"%", "", ""}, {strings.TrimSuffix(id, "\x00%"), "", ""},
	} {
		in, err := a.Find(t.Context(), test.id, test.proxy)
		if err != nil || (in == nil) != (test.want == "") || in != nil && in.Key != (fleet.Key{Proxy: test.want, ID: id}) {
			t.Errorf("Find(%q, %q) = %v, %v, want the one on %q", test.id, test.proxy, in, err, test.want)
		}
	}
}

func TestAFileThatCannotBeReadIsLeftUntouched(t *testing.T) {
	newer, foreign := newPath(t), newPath(t)
	a := open(t, newer)
	_, err := a.db.ExecContext(t.Context(), "PRAGMA user_version = 999")
	check(t, err)
	check(t, a.Close())
	check(t, os.WriteFile(foreign, bytes.Repeat([]byte("notes "), 100), 0o600))

	for path, want := range map[string]string{newer: "schema version 999", foreign: "not a database"} {
		before, _ := os.ReadFile(path)
		if _, err := Open(t.Context(), path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want the path and %q", err, want)
		}
		if after, _ := os.ReadFile(path); len(before) == 0 || !bytes.Equal(before, after) {
			t.Errorf("the file with %q was changed", want)
		}
	}
}

// versionOne is an archive as the first release wrote it. It never changes: a failure means that
// a migration is needed.
const (
	versionOne = `
		CREATE TABLE instances (proxy TEXT NOT NULL, id TEXT NOT NULL, saved_ms INTEGER NOT NULL, record TEXT NOT NULL, PRIMARY KEY (id, proxy)) STRICT;
		CREATE TABLE findings (id TEXT NOT NULL, proxy TEXT NOT NULL, place TEXT NOT NULL, rule TEXT NOT NULL, raised_ms INTEGER NOT NULL, last_seen_ms INTEGER,
			interrupted INTEGER NOT NULL, peak_ms INTEGER NOT NULL, severity INTEGER NOT NULL, rules TEXT NOT NULL, search TEXT NOT NULL, record TEXT NOT NULL) STRICT;
		INSERT INTO findings VALUES ('a', 'p:8002', '', 'gpu_hot', 1000, 3000, 0, 2000, 3, ' gpu_hot slow_decode ', '', '{
			"Rule": "gpu_hot", "Place": {"Instance": {"proxy": "p:8002", "id": "a"}, "Name": "n"}, "Severity": 3, "Label": "l", "Summary": "s", "Evidence": "e",
			"Advice": "a", "Since": "1970-01-01T00:00:00Z", "Chart": "c", "Symptoms": [{"Rule": "slow_decode", "Severity": 2}]}');
		INSERT INTO instances VALUES ('p:8002', 'a', 1000, '` + versionOneRecord + `');
		PRAGMA user_version = 1`
	versionOneRecord = `{
		"proxy": "p:8002", "id": "a", "origin": "proxy", "host": "h", "port": 9001, "model": "m", "endpoints": ["chat"], "tags": ["prod"],
		"weight": 1.5, "meta": [{"name": "rack", "value": "R1"}], "capabilities": [{"name": "kv_cache.dtype", "value": "fp8"}], "state": "gone",
		"liveness": {"read_at": "2026-01-01T00:00:03Z", "gone_at": "2026-01-01T00:00:06Z", "registered_at": "2026-01-01T00:00:01Z",
			"last_seen_at": "2026-01-01T00:00:02Z", "age_s": 1, "ttl_s": 30},
		"load": {"inflight": 1, "qps": null, "heartbeat_gpu_pct": 3, "prepare_queue": 4, "preparing": 5, "ready_queue": 6, "forwarding": 7,
			"pending_prefill": 8, "decoding": 9, "predicted_backlog_ms": 10, "score": 11, "score_parts": [{"name": "inflight", "value": 1, "weight": 2, "points": 2}]},
		"report": {"at": "2026-01-01T00:00:02Z", "age_s": 1, "stamp": 2, "devices_stamp": 1, "devices_read_at": "2026-01-01T00:00:01Z",
			"admission": "accepting", "gpu_pct": 50, "gpu_memory": {"used_mib": 1, "total_mib": 2}},
		"machine": {"hostname": "h", "cpu": {"model": "c", "threads": 8, "usage_pct": 0, "load1": 0.5}, "memory": {"used_mib": 3, "total_mib": 4},
			"gpus": {"known": true, "devices": [{"index": 1, "uuid": "u", "model": "g", "usage_pct": 50, "memory": {"used_mib": 1, "total_mib": 2},
				"shared_memory": true, "temperature_c": 60, "power_w": 300, "lost": true, "note": "n", "xids": [{"code": 79, "at": "2026-01-01T00:00:00Z"}]}]},
			"nics": {"known": false, "why": "w", "devices": [{"model": "n", "driver": "d", "firmware": "f", "slot": "s", "ports": [{"interface": "eth0",
				"rdma_device": "r", "link": "up", "speed_mbps": 1000, "network": {"rx_mbps": 1, "tx_mbps": 2}, "rdma": {"rx_mbps": 3, "tx_mbps": 4}}]}]},
			"interfaces": ["eth0"], "network": {"rx_mbps": 1, "tx_mbps": 2}, "rdma": {"rx_mbps": 3, "tx_mbps": 4}},
		"colocated": true, "problems": ["p"], "raw": {"instance_id": "a"}}`
)

func TestTheFirstStorageFormatStillOpens(t *testing.T) {
	path := filepath.Join(t.TempDir(), "archive.db")
	db, err := sql.Open("sqlite", path)
	check(t, err)
	_, err = db.ExecContext(t.Context(), versionOne)
	check(t, errors.Join(err, db.Close()))

	a := open(t, path)
	in, err := a.Find(t.Context(), "a", "")
	check(t, err)
	again, err := json.Marshal(in)
	check(t, err)
	var want, got any
	check(t, errors.Join(json.Unmarshal([]byte(versionOneRecord), &want), json.Unmarshal(again, &got)))
	addedSince := cmp.FilterPath(func(path cmp.Path) bool {
		_, isField := path.Last().(cmp.MapIndex)
		stored, _ := path.Last().Values()
		return isField && !stored.IsValid()
	}, cmp.Ignore())
	if diff := cmp.Diff(want, got, addedSince); diff != "" {
		t.Errorf("(-stored +read):\n%s", diff)
	}

	episodes, _, err := a.Episodes(t.Context(), fleet.FindingFilter{Rule: "slow_decode"}, always, 0, 10)
	check(t, err)
	if diff := cmp.Diff([]fleet.Episode{{Peak: time.Unix(2, 0), LastSeen: time.Unix(3, 0), Finding: fleet.Finding{
		Rule: "gpu_hot", Place: fleet.Place{Instance: in.Key, Name: "n"}, Severity: fleet.Critical, Label: "l", Summary: "s", Evidence: "e",
		Advice: "a", Since: time.Unix(0, 0), Chart: "c", Symptoms: []fleet.Finding{{Rule: "slow_decode", Severity: fleet.Warning}},
	}}}, episodes); diff != "" {
		t.Errorf("(-stored +read):\n%s", diff)
	}
}
