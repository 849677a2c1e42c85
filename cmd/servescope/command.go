package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func newCommand(settings *settings) *cobra.Command {
	command := &cobra.Command{
		Use:   "servescope",
		Short: "An operations console for LLM serving fleets",
		Long: `servescope answers "which Instance is slow, and why?". It only observes.

With no source given it shows this machine, and looks for CacheRoute on its
default loopback ports. Each flag is also a variable: --data-dir is
SERVESCOPE_DATA_DIR. In a variable, commas or spaces separate repeated values.`,
		Example: `  servescope --demo
  servescope --proxy proxy-host:8002 --scheduler scheduler-host:7002
  servescope --engine prefill=p-host:8000 --engine decode=d-host:8000`,
		Version:           version(),
		Args:              noArguments,
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error { return readEnvironment(command.Flags()) },
		RunE: func(command *cobra.Command, _ []string) error {
			if err := settings.readProxyUIEnvironment(command.Flags()); err != nil {
				return err
			}
			return serve(command.Context(), settings, command.OutOrStdout(), command.ErrOrStderr())
		},
	}
	settings.register(command.Flags())
	command.AddCommand(newImportCommand(settings), newOpenCommand(settings))
	command.CompletionOptions.HiddenDefaultCmd = true
	return command
}

func noArguments(command *cobra.Command, args []string) error {
	if len(args) > 0 && command.Flags().Changed("demo") {
		return fmt.Errorf("the size of the demo goes after an equals sign: --demo=%s", args[0])
	}
	return cobra.NoArgs(command, args)
}

// readEnvironment gives each flag that the command line left alone the value of its variable.
func readEnvironment(flags *pflag.FlagSet) error {
	var failures []error
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "SERVESCOPE_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		text := os.Getenv(name)
		if flag.Changed || text == "" {
			return
		}
		flag.Changed = true
		values := []string{text}
		if _, repeats := flag.Value.(pflag.SliceValue); repeats {
			values = strings.Fields(strings.ReplaceAll(text, ",", " "))
		}
		for _, value := range values {
			if err := flag.Value.Set(value); err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", name, err))
			}
		}
	})
	return errors.Join(failures...)
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
