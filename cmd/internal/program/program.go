// Package program is what servescope and servescope-agent do alike as processes.
package program

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// ShutdownGrace is how long requests in flight get to finish.
const ShutdownGrace = 3 * time.Second

// Main runs a command until it ends or is told to stop, and exits with 1 if it fails.
func Main(command *cobra.Command) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := command.ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", command.Name(), err)
		os.Exit(1)
	}
}

// ReadEnvironment gives each flag that the command line left alone the value of its variable.
func ReadEnvironment(flags *pflag.FlagSet) error {
	var failures []error
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "SERVESCOPE_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		setting := os.Getenv(name)
		// SERVESCOPE_VERSION is more likely an image's tag than a wish for --version.
		if flag.Changed || setting == "" || flag.Annotations[cobra.FlagSetByCobraAnnotation] != nil {
			return
		}
		flag.Changed = true
		values := []string{setting}
		if _, repeats := flag.Value.(pflag.SliceValue); repeats {
			values = strings.Fields(strings.ReplaceAll(setting, ",", " "))
		}
		for _, value := range values {
			if err := flag.Value.Set(value); err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", name, err))
			}
		}
	})
	return errors.Join(failures...)
}

// Text is a flag for which nothing at all is a mistake, as when a shell variable was not set. Space
// around it is dropped, such as the line end of a secret that was read from a file.
func Text(value *string) pflag.Value { return (*text)(value) }

type text string

func (t *text) String() string { return string(*t) }
func (*text) Type() string     { return "string" }

func (t *text) Set(value string) error {
	if *t = text(strings.TrimSpace(value)); *t == "" {
		return errors.New("it is empty")
	}
	return nil
}

// Version returns the module's version, as the build recorded it.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// Serve answers requests, with time-outs, until ctx ends. Those in flight then get a moment to finish.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), ShutdownGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		return server.Close()
	}
	return nil
}
