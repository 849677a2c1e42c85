package main

import (
	"fmt"
	"strings"

	"servescope/collector"
	"servescope/collector/cacheroute"
	"servescope/collector/demo"
	"servescope/collector/engine"
	"servescope/collector/host"
	"servescope/collector/upstream"
)

// connectSources puts the clients of the sources that the flags name into config.
func connectSources(s *settings, simulated *demo.Fleet, config *collector.Config, cleanup *closers) error {
	proxies, scheduler, agents := s.proxies, s.scheduler, s.agents
	guessing := s.demo == 0 && !s.hasSources()
	if guessing {
		proxies, scheduler = []string{s.guessedProxy}, s.guessedScheduler
	}
	var simulatedEngines []demo.Engine
	if simulated != nil {
		proxies, scheduler, agents, simulatedEngines = simulated.Proxies, simulated.Scheduler, simulated.Agents, simulated.Engines
	}
	if err := connectEngines(s, simulatedEngines, config); err != nil {
		return err
	}

	config.Host, config.ShowHost = host.New(s.host), guessing
	cleanup.add(config.Host.Close)
	client := upstream.NewClient()
	cleanup.add(func() error { client.Close(); return nil })

	config.Client = client
	for _, text := range agents {
		address, err := upstream.ParseAddress(text)
		if err != nil {
			return fmt.Errorf("--agent: %w", err)
		}
		config.Agents = append(config.Agents, address)
	}
	seen := map[string]bool{}
	for i, text := range proxies {
		address, err := upstream.ParseAddress(text)
		if err != nil {
			return fmt.Errorf("--proxy: %w", err)
		}
		reach := cacheroute.Config{Address: address, Client: client, Guessed: guessing, Timeout: s.requestTimeout}
		if i == 0 {
			reach.ProxyID = s.proxyID
		}
		proxy := cacheroute.NewProxy(reach)
		if name := proxy.Latest().Proxy.Name; !seen[name] {
			seen[name] = true
			config.Proxies = append(config.Proxies, proxy)
		}
	}
	if scheduler != "" {
		address, err := upstream.ParseAddress(scheduler)
		if err != nil {
			return fmt.Errorf("--scheduler: %w", err)
		}
		config.Scheduler = cacheroute.NewScheduler(cacheroute.Config{
			Address: address, Client: client, Guessed: guessing, Timeout: s.requestTimeout, ProxyListPath: s.schedulerListPath,
		})
	}
	return nil
}

func connectEngines(s *settings, simulated []demo.Engine, config *collector.Config) error {
	scraper := engine.Config{Interval: s.poll, TargetsFile: s.targets}
	add := func(text, instanceID string) error {
		spec, err := engine.ParseSpec(text)
		spec.Owner.InstanceID = instanceID
		scraper.Specs = append(scraper.Specs, spec)
		return err
	}
	for _, text := range s.engines {
		if err := add(text, ""); err != nil {
			return fmt.Errorf("--engine: %w", err)
		}
	}
	for _, e := range simulated {
		if err := add(strings.TrimPrefix(e.Role+"="+e.URL, "="), e.InstanceID); err != nil {
			return fmt.Errorf("start the demo: %w", err)
		}
	}
	if s.engineTemplate != "" {
		template, err := engine.ParseTemplate(s.engineTemplate)
		if err != nil {
			return fmt.Errorf("--engine-template: %w", err)
		}
		config.Template = &template
	}
	if len(scraper.Specs) > 0 || s.targets != "" || config.Template != nil {
		config.Engines = engine.NewScraper(scraper)
	}
	return nil
}
