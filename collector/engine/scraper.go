package engine

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"servescope/collector/fleet"
	"servescope/collector/upstream"
)

const (
	// A busy engine renders its page slowly, however often it is asked.
	minTimeout, maxTimeout = 3 * time.Second, 10 * time.Second
	// maxStagger is the longest pause between the first scrapes of two targets. Large fleets fill
	// the interval, and small ones are all read at once.
	maxStagger = 10 * time.Millisecond
)

// Config says what a Scraper reads.
type Config struct {
	// Interval is the time between two scrapes of a target. It must be positive.
	Interval time.Duration
	Specs    []Spec
	// TargetsFile is the path of a Prometheus file_sd file, or empty.
	TargetsFile string
	// Now defaults to time.Now.
	Now func() time.Time
}

// Scraper keeps reading a changing set of targets, each on its own, so that a slow one holds up
// no other.
type Scraper struct {
	config  Config
	client  *upstream.Client
	timeout time.Duration
	buffers sync.Pool
	// changed wakes Run when there are new endpoints to start.
	changed chan struct{}

	mu                 sync.Mutex
	listed, discovered []Spec
	file               fleet.TargetsFile
	fileText           []byte
	endpoints          []*endpoint
}

// NewScraper reads the targets file, if there is one, and contacts nothing until Run.
func NewScraper(config Config) *Scraper {
	if config.Now == nil {
		config.Now = time.Now
	}
	s := &Scraper{
		config:  config,
		client:  upstream.NewClient(),
		timeout: min(max(config.Interval, minTimeout), maxTimeout),
		buffers: sync.Pool{New: func() any { return new(bytes.Buffer) }},
		changed: make(chan struct{}, 1),
		file:    fleet.TargetsFile{Path: config.TargetsFile},
	}
	s.reconcile()
	s.reloadFile()
	return s
}

// Run scrapes until ctx is done, and returns when every scrape has ended.
func (s *Scraper) Run(ctx context.Context) {
	var loops sync.WaitGroup
	defer s.client.Close()
	defer loops.Wait()
	reload := time.NewTicker(s.config.Interval)
	defer reload.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-reload.C:
			s.reloadFile()
		case <-s.changed:
			s.startLoops(ctx, &loops)
		}
	}
}

// ScrapeAll reads each target once, in turn. It stands in for Run where the clock is simulated.
func (s *Scraper) ScrapeAll(ctx context.Context) {
	s.mu.Lock()
	endpoints := s.endpoints
	s.mu.Unlock()
	for _, e := range endpoints {
		s.scrape(ctx, e)
	}
}

// SetDiscovered replaces the targets that come from the template. Those that stay keep their state.
func (s *Scraper) SetDiscovered(specs []Spec) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.discovered = slices.Clone(specs)
	s.reconcile()
}

// Collect returns every target as of its last scrape, without waiting for any. Each increase is
// in the New of exactly one result, so there should be one caller.
func (s *Scraper) Collect() fleet.Engines {
	s.mu.Lock()
	defer s.mu.Unlock()
	targets, related := make([]fleet.Target, len(s.endpoints)), make([]relations, len(s.endpoints))
	for i, e := range s.endpoints {
		related[i] = e.collect(&targets[i])
	}
	relate(targets, related)
	return fleet.Engines{Targets: targets, File: s.file}
}

// ListedAgent is an entry of the targets file that is a host's agent, which a Scraper does not read.
type ListedAgent struct {
	Address upstream.Address
	// InstanceID is its instance_id label, or empty.
	InstanceID string
}

// ListedAgents returns the agents in the targets file, as it was last read.
func (s *Scraper) ListedAgents() []ListedAgent {
	s.mu.Lock()
	defer s.mu.Unlock()
	var agents []ListedAgent
	for _, spec := range s.listed {
		if spec.agent {
			agents = append(agents, ListedAgent{spec.given, spec.Owner.InstanceID})
		}
	}
	return agents
}

// reloadFile keeps the previous list if the file cannot be used.
func (s *Scraper) reloadFile() {
	path := s.config.TargetsFile
	if path == "" {
		return
	}
	text, err := readTargetsFile(path)
	var specs []Spec
	changed := err == nil && (s.fileText == nil || !bytes.Equal(text, s.fileText))
	if changed {
		specs, err = parseTargets(text)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	} else if changed {
		s.fileText, s.listed, s.file.Targets = text, specs, len(specs)
		s.reconcile()
	}
	s.file.Health = s.file.Health.After(s.config.Now(), 0, err)
}

// reconcile makes one endpoint of all the specs that name it. The first to give a setting wins.
func (s *Scraper) reconcile() {
	previous := make(map[string]*endpoint, len(s.endpoints))
	for _, e := range s.endpoints {
		previous[e.spec.key()] = e
	}
	current := make(map[string]*endpoint, len(previous))
	s.endpoints = nil
	for _, spec := range slices.Concat(s.config.Specs, s.listed, s.discovered) {
		if spec.agent {
			continue
		}
		key := spec.key()
		e, repeated := current[key]
		if !repeated {
			if e = previous[key]; e == nil {
				e = new(endpoint)
			}
			e.spec, e.owners = spec, nil
			current[key], s.endpoints = e, append(s.endpoints, e)
		}
		e.spec.role = cmp.Or(e.spec.role, spec.role)
		e.spec.mirrorOf = cmp.Or(e.spec.mirrorOf, spec.mirrorOf)
		e.spec.offload = cmp.Or(e.spec.offload, spec.offload)
		if spec.Owner.InstanceID != "" && !slices.Contains(e.owners, spec.Owner) {
			e.owners = append(e.owners, spec.Owner)
		}
	}
	for key, e := range previous {
		if current[key] == nil && e.stop != nil {
			e.stop()
		}
	}
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

func (s *Scraper) startLoops(ctx context.Context, loops *sync.WaitGroup) {
	s.mu.Lock()
	defer s.mu.Unlock()
	waiting := slices.DeleteFunc(slices.Clone(s.endpoints), func(e *endpoint) bool { return e.stop != nil })
	for i, e := range waiting {
		delay := time.Duration(i) * min(s.config.Interval/time.Duration(len(waiting)), maxStagger)
		ctx, stop := context.WithCancel(ctx)
		e.stop = stop
		loops.Go(func() { s.loop(ctx, e, delay) })
	}
}

func (s *Scraper) loop(ctx context.Context, e *endpoint, delay time.Duration) {
	timer := time.NewTimer(delay)
	defer timer.Stop()
	for due := time.Now().Add(delay); ; {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		}
		s.scrape(ctx, e)
		// Turns that a slow scrape has used up are skipped, so the target keeps its place.
		due = due.Add((time.Since(due)/s.config.Interval + 1) * s.config.Interval)
		timer.Reset(time.Until(due))
	}
}

func (s *Scraper) scrape(ctx context.Context, e *endpoint) {
	s.mu.Lock()
	spec := e.spec
	s.mu.Unlock()
	body := s.buffers.Get().(*bytes.Buffer)
	defer func() {
		if body.Cap() <= 4<<20 { // one outsized page must not hold its memory
			s.buffers.Put(body)
		}
	}()

	start := s.config.Now()
	page, err := e.route.fetch(spec, start, s.getter(ctx, body))
	if ctx.Err() != nil {
		return
	}
	at := s.config.Now()

	e.mu.Lock()
	defer e.mu.Unlock()
	if err == nil {
		if err = e.take(page, at, max(time.Minute, 3*s.config.Interval)); err != nil {
			err = fmt.Errorf("%s: %w", spec.page, err)
		}
	}
	e.health = e.health.After(at, at.Sub(start), err)
}
