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
	// defaultHold is twice the time for which a fault must hold before its rule fires.
	defaultHold = 30 * time.Second
)

type statusFlags struct {
	server string
	// byDataDir is set if the operator named a data folder, for which no other console may answer.
	byDataDir bool
	asJSON    bool
	// wait is how long an all-clear may take to begin, and hold how long it must then last.
	wait, hold time.Duration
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
			given.byDataDir = command.Flags().Changed("data-dir")
			if given.wait == 0 && !command.Flags().Changed("for") {
				given.hold = 0
			}
			return printStatus(command.Context(), s, given, command.OutOrStdout())
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.Var(program.Text(&given.server), "server", "`URL` of the console (default: that of --data-dir, or else "+s.listen+")")
	flags.Var(program.Text(&s.access.Token), "token", "that console's `secret`")
	flags.BoolVar(&given.asJSON, "json", false, "print JSON")
	flags.DurationVar(&given.wait, "wait", 0, "keep asking for up to this long, until there is an all-clear")
	flags.DurationVar(&given.hold, "for", defaultHold, "how long the all-clear must last; without --wait, the default is 0")
	flags.Var(program.Text(&s.dataDir), "data-dir", "`folder` of the console to ask")
	s.registerHTTPConfig(flags)
	return command
}

func printStatus(ctx context.Context, s *settings, given statusFlags, stdout io.Writer) error {
	if _, err := upstream.ParseAddress(given.server); given.server != "" && err != nil {
		return fmt.Errorf("--server: %w", err)
	}
	client, err := s.newClient()
	if err != nil {
		return err
	}
	defer client.Close()

	status, err := awaitAllClear(ctx, given.wait, given.hold, func() (*consoleStatus, error) {
		request, err := statusRequest(s, given)
		if err != nil {
			return nil, err
		}
		return askStatus(ctx, client, request)
	})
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

// statusRequest looks for the console each time, since one that is starting has no URL yet.
func statusRequest(s *settings, given statusFlags) (upstream.Request, error) {
	server := cmp.Or(given.server, runningConsole(s.dataDir))
	if server == "" && given.byDataDir {
		return upstream.Request{}, fmt.Errorf("no console runs on %s: start one, or name it with --server", s.dataDir)
	}
	console, err := upstream.ParseAddress(cmp.Or(server, s.listen))
	request := upstream.Request{Address: console.Join("/api/v1/status"), Accept: "application/json", Timeout: statusTimeout, LimitMiB: 32}
	if !given.asJSON {
		request.Address = request.Address.Join("?words=1")
	}
	if s.access.Token != "" {
		request.Header = http.Header{"Authorization": {"Bearer " + s.access.Token}}
	}
	return request, err
}

// awaitAllClear returns the last answer: an all-clear that has lasted for hold, or anything else once wait has passed.
// It also waits for a console that is starting, but not for a token to become right.
func awaitAllClear(ctx context.Context, wait, hold time.Duration, ask func() (*consoleStatus, error)) (*consoleStatus, error) {
	var clearSince time.Time
	for waitUntil := time.Now().Add(wait); ; {
		status, err := ask()
		deadline := waitUntil
		if err == nil && *status.AllClear {
			clearSince = cmp.Or(clearSince, time.Now())
			deadline = clearSince.Add(hold)
		} else {
			clearSince = time.Time{}
		}
		if errors.Is(err, errToken) || !time.Now().Before(deadline) {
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
