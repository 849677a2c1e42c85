package handlers_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// replicas are vLLM servers of one model, behind one port. Each finishes two requests a second.
type replicas struct {
	mutex sync.Mutex
	now   func() time.Time
	all   []replica
}

type replica struct {
	tpotMs float64
	down   bool
	// The counters are as of readAt.
	readAt                  time.Time
	requests, decodeSeconds float64
}

func replicaID(index int) string { return fmt.Sprintf("chat-%04d", index) }

// startOnReplicas returns a console that watches so many replicas of the model "chat", each at 20 ms a token.
func startOnReplicas(t *testing.T, count int) (*console, *replicas) {
	t.Helper()
	c := newConsole(t)
	fleet := &replicas{now: c.now, all: make([]replica, count)}
	server := httptest.NewServer(fleet)
	t.Cleanup(server.Close)
	var targets strings.Builder
	for i := range fleet.all {
		fleet.all[i] = replica{tpotMs: 20, readAt: c.now()}
		fmt.Fprintf(&targets, "- {targets: [%q], labels: {instance_id: %s, __metrics_path__: /%d/metrics}}\n", server.Listener.Addr(), replicaID(i), i)
	}
	c.writeTargets(targets.String())
	return c.start(), fleet
}

func (f *replicas) change(index int, edit func(*replica)) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	edit(&f.all[index])
}

func (f *replicas) setTPOT(index int, ms float64) {
	f.change(index, func(r *replica) { r.tpotMs = ms })
}

func (f *replicas) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	index, _ := strconv.Atoi(strings.Split(r.URL.Path, "/")[1])
	f.change(index, func(one *replica) {
		if one.down {
			http.Error(w, "down", http.StatusServiceUnavailable)
			return
		}
		const tokens = 100
		finished := 2 * f.now().Sub(one.readAt).Seconds()
		one.readAt, one.requests, one.decodeSeconds = f.now(), one.requests+finished, one.decodeSeconds+finished*tokens*one.tpotMs/1000
		// Replicas that show the very same counters would be taken for mirrors.
		n, page := one.requests+float64(index), new(strings.Builder)
		fmt.Fprintf(page, "vllm:kv_cache_usage_perc{L} 0.4\nvllm:num_requests_running{L} 4\nvllm:num_requests_waiting{L} 0\n"+
			"vllm:prompt_tokens_total{L} %g\nvllm:generation_tokens_total{L} %g\nvllm:request_success_total{L,finished_reason=\"stop\"} %g\n", 500*n, tokens*n, n)
		for _, h := range []struct {
			name       string
			count, sum float64
		}{
			{"time_to_first_token", n, 0.11 * n}, {"request_queue_time", n, 0.01 * n}, {"request_prefill_time", n, 0.1 * n},
			{"inter_token_latency", tokens * n, one.decodeSeconds}, {"request_decode_time", n, one.decodeSeconds},
		} {
			bound := map[bool]string{true: "10", false: "0.15"}[h.name == "request_decode_time"]
			fmt.Fprintf(page, "vllm:%s_seconds_bucket{L,le=%q} %g\nvllm:%[1]s_seconds_bucket{L,le=\"+Inf\"} %[3]g\nvllm:%[1]s_seconds_count{L} %[3]g\nvllm:%[1]s_seconds_sum{L} %[4]g\n", h.name, bound, h.count, h.sum)
		}
		_, _ = io.WriteString(w, strings.ReplaceAll(page.String(), "{L", `{engine="0",model_name="chat"`))
	})
}
