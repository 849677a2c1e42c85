// Package demo is a simulated fleet that speaks CacheRoute's and the engines' real protocols on
// loopback, so that it reaches the console through the real clients.
//
// The model (world, fleet_plan, variety, workload, request, machine, fault and their helpers) computes the
// fleet's state from the time and a seed. The other files only write it in wire formats. Nothing runs between
// requests, and nothing here knows what the rules look for.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"servescope/collector/internal/demofault"
)

const (
	defaultInstances = 12
	maxInstances     = 10_000
	maxProxies       = 100
)

// Config sizes the fleet. The zero value is 12 healthy Instances behind one Proxy, on the real clock.
type Config struct {
	// Instances counts those behind the Proxies, which share them evenly.
	Instances int
	Proxies   int
	// Uniform gives every Instance 8 GPUs and an agent that reports them, for benchmarks.
	Uniform bool
	// Engines is nil for a few of each kind.
	Engines *Engines
	// Rough adds the noise of a healthy fleet: bursts, failed reads, heat spikes and harmless errors. It also
	// lets the Seed choose each model's traffic, how full its caches are, and how far the GPUs differ.
	// Lulls adds a daily tide, and times with little or no traffic.
	Rough, Lulls bool
	// Tour injects one fault of each main kind, one after another, in an endless loop.
	Tour bool
	// Past is how long before the start its engines began to serve. They can be scraped as of that time, by setting Now back.
	Past time.Duration
	Seed uint64
	// Now is the fleet's clock. Requests call it concurrently.
	Now func() time.Time
}

// Engines says which engines serve metrics.
type Engines struct {
	// Scraped is how many of the Proxies' Instances serve vLLM metrics, counted from the first.
	Scraped int
	// Prefill and Decode count the SGLang workers behind a Dynamo frontend. Give both or neither.
	Prefill, Decode int
	TensorRT        bool
}

// Fleet is a running simulation.
type Fleet struct {
	// Proxies and Scheduler are control-plane URLs.
	Proxies   []string
	Scheduler string
	Engines   []Engine
	// Agents are the URLs of the agents on the prefill and decode workers' hosts.
	Agents []string

	world   *world
	now     func() time.Time
	servers []*http.Server
	serving sync.WaitGroup
}

// Engine is a scrape target, as an operator would describe it.
type Engine struct {
	// URL is the server's base URL.
	URL string
	// InstanceID names the Instance, which is a Proxy's if the engine is behind one.
	InstanceID string
	// Role is set only if the metrics page does not reveal it.
	Role string
}

// Start serves the fleet on free loopback ports until Close.
func Start(config Config) (*Fleet, error) {
	config.Instances = cmp.Or(config.Instances, defaultInstances)
	config.Proxies = cmp.Or(config.Proxies, 1)
	if config.Instances < 1 || config.Instances > maxInstances {
		return nil, fmt.Errorf("a simulated fleet has 1 to %d Instances, not %d", maxInstances, config.Instances)
	}
	if config.Proxies < 1 || config.Proxies > maxProxies {
		return nil, fmt.Errorf("a simulated fleet has 1 to %d Proxies, not %d", maxProxies, config.Proxies)
	}
	config.Engines = cmp.Or(config.Engines, &Engines{Scraped: 4, Prefill: 2, Decode: 2, TensorRT: true})
	if (config.Engines.Prefill > 0) != (config.Engines.Decode > 0) {
		return nil, errors.New("a simulated fleet has both prefill and decode workers, or neither")
	}
	if config.Now == nil {
		config.Now = time.Now
	}
	f := &Fleet{world: newWorld(config), now: config.Now}
	if config.Tour {
		f.world.scheduleTour()
	}
	if err := f.open(f.world); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the simulated fleet: %w", err), f.Close())
	}
	return f, nil
}

// Close stops every server and drops its connections.
func (f *Fleet) Close() error {
	var err error
	for _, server := range f.servers {
		err = errors.Join(err, server.Close())
	}
	f.serving.Wait()
	return err
}

func (f *Fleet) open(w *world) (err error) {
	for _, p := range w.proxies {
		url, err := f.serve(p.failDuring(proxyRoutes(p), p.readFailures, Unreachable))
		if err != nil {
			return err
		}
		f.Proxies = append(f.Proxies, url)
	}
	if f.Scheduler, err = f.serve(schedulerRoutes(w)); err != nil {
		return err
	}
	for _, t := range targets(w) {
		if t.URL, err = f.serve(t.routes); err != nil {
			return err
		}
		f.Engines = append(f.Engines, t.Engine)
	}
	for _, worker := range slices.Concat(w.prefillers, w.decoders) {
		url, err := f.serve(agentRoutes(worker))
		if err != nil {
			return err
		}
		f.Agents = append(f.Agents, url)
	}
	return nil
}

type target struct {
	Engine
	routes routes
}

func targets(w *world) (all []target) {
	// Plain vLLM and TensorRT-LLM do not say that they both prefill and decode.
	const both = "both"
	add := func(in *instance, role string, paths routes) {
		all = append(all, target{Engine{InstanceID: in.id, Role: role}, in.failDuring(paths, in.readFailures, Unreachable, Crash, LostGPU, demofault.Restart)})
	}
	for _, in := range w.scraped {
		add(in, both, vllmRoutes(w, in))
	}
	if len(w.lanes) > 0 {
		all = append(all, target{Engine{InstanceID: "dynamo-frontend"}, frontendRoutes(w)})
	}
	for p, in := range w.prefillers {
		add(in, "", prefillRoutes(w, in, w.lanes[p]))
	}
	for d, in := range w.decoders {
		var lanes []*workload
		for _, from := range w.lanes {
			lanes = append(lanes, from[d])
		}
		add(in, "", decodeRoutes(w, in, lanes))
	}
	if w.standalone != nil {
		add(w.standalone, both, trtllmRoutes(w, w.standalone))
	}
	return all
}

// routes are one server's GET handlers by path. Each answers as of a single instant.
type routes map[string]route

type route func(w http.ResponseWriter, r *http.Request, now time.Time)

func (f *Fleet) serve(paths routes) (url string, err error) {
	mux := http.NewServeMux()
	for path, answer := range paths {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
			now := f.now()
			w.Header().Set("Date", now.UTC().Format(http.TimeFormat))
			answer(w, r, now)
		})
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	f.servers = append(f.servers, server)
	// A server that stops early shows in the console as a source that is down.
	f.serving.Go(func() { _ = server.Serve(listener) })
	return "http://" + listener.Addr().String(), nil
}
