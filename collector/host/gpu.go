package host

import (
	"context"
	"errors"
	"time"

	"servescope/collector/fleet"
)

const gpuPatience = 2 * time.Second

// gpuDriver is a vendor's library. Either call may hang, and neither can be cancelled.
type gpuDriver interface {
	read(now time.Time) fleet.Inventory[fleet.GPU]
	close() error
}

// gpuWatch keeps a hanging driver from hanging its caller. At most one call is in flight, so a
// hang costs one thread however long it lasts.
type gpuWatch struct {
	driver   gpuDriver
	patience time.Duration
	inFlight chan fleet.Inventory[fleet.GPU] // nil when the driver is idle
	last     fleet.Inventory[fleet.GPU]
	closed   bool
}

func (w *gpuWatch) sample(ctx context.Context, now time.Time) fleet.Inventory[fleet.GPU] {
	if w.closed {
		return fleet.Inventory[fleet.GPU]{Why: "the collector is closed"}
	}
	if w.inFlight != nil {
		select {
		case w.last = <-w.inFlight: // too old to show, but it names the cards
		default:
			return w.unanswered()
		}
	}
	answer := make(chan fleet.Inventory[fleet.GPU], 1)
	w.inFlight = answer
	go func() { answer <- w.driver.read(now) }()
	select {
	case w.last = <-answer:
		w.inFlight = nil
		return w.last
	case <-ctx.Done():
	case <-time.After(w.patience):
	}
	return w.unanswered()
}

// unanswered lists the cards last seen, without their readings.
func (w *gpuWatch) unanswered() fleet.Inventory[fleet.GPU] {
	const why = "the NVIDIA driver is not answering"
	if !w.last.Known {
		return fleet.Inventory[fleet.GPU]{Why: why}
	}
	gpus := fleet.Inventory[fleet.GPU]{Known: true}
	for _, gpu := range w.last.Devices {
		gpus.Devices = append(gpus.Devices, withoutReadings(gpu, why))
	}
	return gpus
}

func withoutReadings(gpu fleet.GPU, note string) fleet.GPU {
	failed := fleet.Missing(fleet.Failed)
	gpu.UsagePct, gpu.TemperatureC, gpu.PowerW = failed, failed, failed
	gpu.Memory = fleet.Memory{UsedMiB: failed, TotalMiB: failed}
	gpu.Note = note
	return gpu
}

func (w *gpuWatch) close() error {
	if w.closed {
		return nil
	}
	w.closed = true
	done := make(chan error, 1)
	go func() {
		if w.inFlight != nil {
			<-w.inFlight // unloading the library under a running call would crash
		}
		done <- w.driver.close()
	}()
	select {
	case err := <-done:
		return err
	case <-time.After(w.patience):
		return errors.New("the NVIDIA driver is not answering and was left open")
	}
}
