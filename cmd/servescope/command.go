package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"servescope/cmd/internal/program"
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
  servescope --prometheus http://prometheus:9090
  servescope --kubernetes=prod
  servescope --proxy proxy-host:8002 --scheduler scheduler-host:7002
  servescope --engine prefill=p-host:8000 --engine decode=d-host:8000`,
		Version:           program.Version(),
		Args:              noArguments,
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error { return program.ReadEnvironment(command.Flags()) },
		RunE: func(command *cobra.Command, _ []string) error {
			if err := settings.readProxyUIEnvironment(command.Flags()); err != nil {
				return err
			}
			return serve(command.Context(), settings, command.OutOrStdout(), command.ErrOrStderr())
		},
	}
	settings.register(command.Flags())
	command.AddCommand(newImportCommand(settings), newOpenCommand(settings), newRecomputeCommand(settings), newCompareCommand(settings), newDiagnoseCommand(settings), newStatusCommand(settings))
	command.CompletionOptions.HiddenDefaultCmd = true
	return command
}

func noArguments(command *cobra.Command, args []string) error {
	if len(args) > 0 && command.Flags().Changed("demo") {
		return fmt.Errorf("the size of the demo goes after an equals sign: --demo=%s", args[0])
	}
	if len(args) > 0 && command.Flags().Changed("kubernetes") {
		return fmt.Errorf("the namespaces go after an equals sign: --kubernetes=%s", args[0])
	}
	return cobra.NoArgs(command, args)
}
