package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"strconv"

	"github.com/spf13/pflag"

	"servescope/collector"
	"servescope/collector/archive"
	"servescope/collector/datadir"
	"servescope/collector/notify"
	"servescope/collector/upstream"
	"servescope/handlers"
)

// alertSettings are the flags that name receivers.
type alertSettings struct{ alertmanagers, webhooks []string }

func (a *alertSettings) register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&a.alertmanagers, "alertmanager", nil, "`URL` of an Alertmanager to send findings to (repeats)")
	flags.StringArrayVar(&a.webhooks, "webhook", nil, "`URL` to post findings to as JSON, such as Slack's; it is kept secret (repeats)")
}

// receivers returns a Config with only the addresses.
func (a alertSettings) receivers() (config notify.Config, err error) {
	for _, text := range a.alertmanagers {
		address, err := upstream.ParseAddress(text)
		if err != nil {
			return config, fmt.Errorf("--alertmanager: %w", err)
		}
		config.Alertmanagers = append(config.Alertmanagers, address)
	}
	for i, text := range a.webhooks {
		address, err := upstream.ParseSecretAddress(text, fmt.Sprint("Webhook ", i+1))
		if err != nil {
			return config, fmt.Errorf("--webhook number %d: %w", i+1, err)
		}
		config.Webhooks = append(config.Webhooks, address)
	}
	return config, nil
}

// connectAlerts adds a Notifier to the loop's sinks. It returns nil if there is no receiver.
func connectAlerts(ctx context.Context, config notify.Config, folder *datadir.Folder, loop *collector.Options, cleanup *closers) (_ *notify.Notifier, err error) {
	if len(config.Alertmanagers)+len(config.Webhooks) == 0 {
		return nil, nil
	}
	if config.Store, err = openIn(ctx, folder, archive.AlertsFile, archive.OpenAlerts, cleanup); err != nil {
		return nil, err
	}
	config.Describe, config.Now, config.Log = handlers.DescribeFinding, loop.Now, loop.Log
	notifier := notify.New(ctx, config)
	loop.Sinks, loop.Warnings = append(loop.Sinks, notifier), append(loop.Warnings, notifier.Warnings)
	return notifier, nil
}

// urlForOthers is where people on other machines reach the console.
func urlForOthers(access handlers.Access, listening *net.TCPAddr) string {
	own := browsableURL(listening)
	if host, err := os.Hostname(); err == nil && listening.IP.IsUnspecified() {
		own = "http://" + net.JoinHostPort(host, strconv.Itoa(listening.Port))
	}
	return cmp.Or(access.PublicURL.String(), own)
}
