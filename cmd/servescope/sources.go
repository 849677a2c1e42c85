package main

import (
	"fmt"

	"servescope/collector"
	"servescope/collector/cacheroute"
	"servescope/collector/demo"
	"servescope/collector/host"
	"servescope/collector/upstream"
)

// connectSources puts the clients of the sources that the flags name into config.
func connectSources(s *settings, config *collector.Config, cleanup *closers) error {
	proxies, scheduler := s.proxies, s.scheduler
	guessing := s.demo == 0 && !s.hasSources()
	if guessing {
		proxies, scheduler = []string{s.guessedProxy}, s.guessedScheduler
	}
	if s.demo > 0 {
		simulated, err := demo.Start(demo.Config{Instances: s.demo})
		if err != nil {
			return fmt.Errorf("start the demo: %w", err)
		}
		cleanup.add(simulated.Close)
		proxies, scheduler = simulated.Proxies, simulated.Scheduler
	}

	config.Host, config.ShowHost = host.New(s.host), guessing
	cleanup.add(config.Host.Close)
	client := upstream.NewClient()
	cleanup.add(func() error { client.Close(); return nil })

	seen := map[string]bool{}
	for _, text := range proxies {
		address, err := upstream.ParseAddress(text)
		if err != nil {
			return fmt.Errorf("--proxy: %w", err)
		}
		proxy := cacheroute.NewProxy(cacheroute.Config{Address: address, Client: client, Guessed: guessing})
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
		config.Scheduler = cacheroute.NewScheduler(cacheroute.Config{Address: address, Client: client, Guessed: guessing})
	}
	return nil
}
