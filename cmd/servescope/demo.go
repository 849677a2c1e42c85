package main

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"servescope/collector"
	"servescope/collector/demo"
	"servescope/collector/engine"
	"servescope/collector/finding"
	"servescope/collector/source"
	"servescope/collector/upstream"
)

// The demo's engines are first read over the demoPast before its start, once for each demoPastStep.
const demoPast, demoPastStep = 30 * time.Minute, 15 * time.Second

// simulation is the demo's fleet, on a clock that can be set back.
type simulation struct {
	*demo.Fleet
	// setTo is nil while the clock is the real one.
	setTo atomic.Pointer[time.Time]
}

func startSimulation(instances int) (*simulation, error) {
	sim := &simulation{}
	var err error
	if sim.Fleet, err = demo.Start(demo.Config{Instances: instances, Tour: true, Past: demoPast, Now: sim.now}); err != nil {
		return nil, fmt.Errorf("start the demo: %w", err)
	}
	return sim, nil
}

func (sim *simulation) now() time.Time {
	if t := sim.setTo.Load(); t != nil {
		return *t
	}
	return time.Now()
}

// learnPast scrapes the engines over the time before the start, so that the first page has budgets, trends and headroom.
func (sim *simulation) learnPast(ctx context.Context, client *upstream.Client, thresholds *finding.Thresholds) *finding.Assessor {
	defer sim.setTo.Store(nil)
	targets, _ := new(settings).staticTargets(sim.Fleet) // the live loop has read the same addresses
	assessor := finding.NewAssessor(thresholds)
	loop := collector.New(collector.Options{
		Discoverers: []source.Discoverer{slices.DeleteFunc(targets, func(t source.Target) bool { return t.Kind != source.Engine })},
		Sources:     []source.Source{engine.NewScraper(engine.Config{Interval: demoPastStep, Client: client, Now: sim.now, Polled: true})},
		Assessor:    assessor, Retention: demoPast, Now: sim.now, Log: slog.New(slog.DiscardHandler),
	})
	for at, end := time.Now().Add(-demoPast), time.Now(); at.Before(end) && ctx.Err() == nil; at = at.Add(demoPastStep) {
		sim.setTo.Store(new(at))
		loop.Step(ctx)
	}
	return assessor
}
