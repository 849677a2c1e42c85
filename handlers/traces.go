package handlers

import (
	"errors"

	"github.com/labstack/echo/v4"

	"servescope/collector/archive"
	"servescope/collector/trace/otlp"
	"servescope/collector/trace/proxytrace"
)

const exportPath = "/v1/traces"

// Tracing is where request traces are kept, and what feeds the live ones.
type Tracing struct {
	Traces   *archive.Traces
	Receiver *otlp.Receiver
	// GRPCAddress is empty unless the Receiver listens for gRPC.
	GRPCAddress string
	Logs        []*proxytrace.Follower
}

func (s *server) routeTraces(e *echo.Echo) {
	e.POST(exportPath, echo.WrapHandler(s.Receiver))
}

// noteDeniedExports stands before the guard, so that the traces page can say why nothing arrives.
func (s *server) noteDeniedExports(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		err := next(c)
		if denied, ok := errors.AsType[denial](err); ok && c.Path() == exportPath {
			s.Receiver.NoteRefusal(c.Request(), denied.message)
		}
		return err
	}
}
