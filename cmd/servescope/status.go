package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"servescope/cmd/internal/program"
	"servescope/collector/fleet"
	"servescope/collector/upstream"
)

const (
	statusTimeout = 15 * time.Second
	// maxStatusAge is how old a console's last poll may be, for what it says to count.
	maxStatusAge  = 2 * time.Minute
	askAgainAfter = time.Second
)

type statusFlags struct {
	server string
	asJSON bool
	wait   time.Duration
}

func newStatusCommand(s *settings) *cobra.Command {
	var given statusFlags
	command := &cobra.Command{
		Use:   "status",
		Short: "Print a running console's models and findings",
		Long: `status asks a running console how the fleet is now.
It exits 0 on an all-clear, 2 with any warning, and 1 if it could not tell.`,
		Example: `  servescope status
  servescope status --server https://ops.example.com/servescope --wait 10m`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return printStatus(command.Context(), s, given, command.OutOrStdout())
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.Var(program.Text(&given.server), "server", "`URL` of the console (default: that of --data-dir, or else "+s.listen+")")
	flags.Var(program.Text(&s.access.Token), "token", "that console's `secret`")
	flags.BoolVar(&given.asJSON, "json", false, "print JSON")
	flags.DurationVar(&given.wait, "wait", 0, "keep asking for up to this long, until there is an all-clear")
	flags.Var(program.Text(&s.dataDir), "data-dir", "`folder` of the console to ask")
	s.registerHTTPConfig(flags)
	return command
}

func printStatus(ctx context.Context, s *settings, given statusFlags, stdout io.Writer) error {
	console, err := upstream.ParseAddress(cmp.Or(given.server, runningConsole(s.dataDir), s.listen))
	if err != nil {
		return fmt.Errorf("--server: %w", err)
	}
	client, err := s.newClient()
	if err != nil {
		return err
	}
	defer client.Close()
	request := upstream.Request{Address: console.Join("/api/v1/status?words=1"), Accept: "application/json", Timeout: statusTimeout, LimitMiB: 32}
	if given.asJSON {
		request.Address = console.Join("/api/v1/status")
	}
	if s.access.Token != "" {
		request.Header = http.Header{"Authorization": {"Bearer " + s.access.Token}}
	}

	status, err := awaitAllClear(ctx, given.wait, func() (*consoleStatus, error) { return askStatus(ctx, client, request) })
	if err != nil {
		return fmt.Errorf("cannot tell: %s", printable(err.Error()))
	}
	text := status.raw
	if !given.asJSON {
		text = []byte(statusText(status, time.Local))
	}
	switch _, err := stdout.Write(text); {
	case err != nil:
		return err
	case status.Incidents > 0:
		return foundWarnings
	case !*status.AllClear:
		return errors.New("cannot tell: " + printable(status.Doubt))
	}
	return nil
}

// awaitAllClear returns the last answer. It also waits for a console that is starting, but not for a token to become right.
func awaitAllClear(ctx context.Context, wait time.Duration, ask func() (*consoleStatus, error)) (*consoleStatus, error) {
	for deadline := time.Now().Add(wait); ; {
		status, err := ask()
		if err == nil && *status.AllClear || errors.Is(err, errToken) || !time.Now().Before(deadline) {
			return status, err
		}
		select {
		case <-time.After(min(askAgainAfter, time.Until(deadline))):
		case <-ctx.Done():
			return nil, errors.New("interrupted")
		}
	}
}

var errToken = errors.New("the console wants its token: give the right one with --token")

func askStatus(ctx context.Context, client *upstream.Client, request upstream.Request) (*consoleStatus, error) {
	var body bytes.Buffer
	header, err := client.Get(ctx, request, &body)
	if errors.Is(err, upstream.StatusError{Code: http.StatusUnauthorized}) {
		return nil, errToken
	} else if err != nil {
		return nil, err
	}
	status := &consoleStatus{raw: body.Bytes()}
	if json.Unmarshal(status.raw, status) != nil || status.AllClear == nil {
		return nil, fmt.Errorf("%s: the answer is not a console's", request.Address)
	}
	ageMS, _ := strconv.ParseInt(header.Get("Servescope-Age-Ms"), 10, 64) // a reverse proxy may have dropped it
	if age := time.Duration(ageMS) * time.Millisecond; age > maxStatusAge {
		return nil, fmt.Errorf("the console's last poll was %s ago", fleet.FormatDuration(age.Seconds()))
	}
	return status, nil
}
