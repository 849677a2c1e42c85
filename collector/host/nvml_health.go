//go:build linux && cgo

package host

import (
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"servescope/collector/fleet"
)

// wearEvery spaces the calls for what seldom changes, which would otherwise be a third of a sample's.
const wearEvery = 10 * time.Second

// throttleBits names the bits of NVML's clock event reasons, lowest first.
var throttleBits = []fleet.Throttle{
	fleet.ThrottleIdle, fleet.ThrottleApplication, fleet.ThrottlePowerCap, fleet.ThrottleHardware,
	fleet.ThrottleSyncBoost, fleet.ThrottleThermal, fleet.ThrottleOverheated, fleet.ThrottlePowerBrake,
	fleet.ThrottleDisplay, fleet.ThrottleBoardLimit, fleet.ThrottleReliability,
}

func (q *cardQuery) measureHealth(c *card, gpu *fleet.GPU, now time.Time) {
	if !now.Before(c.wearDueAt) {
		c.maxMHz, c.wear = q.megahertz("nvmlDeviceGetMaxClockInfo", q.device.GetMaxClockInfo), q.memoryErrors()
		// The failures of a lost card must not outlast its return.
		if q.lost == nvml.SUCCESS {
			c.wearDueAt = now.Add(wearEvery)
		}
	}
	gpu.MemoryErrors = c.wear
	gpu.Clock = fleet.Clock{MHz: q.megahertz("nvmlDeviceGetClockInfo", q.device.GetClockInfo), MaxMHz: c.maxMHz, Throttles: q.throttles()}
}

func (q *cardQuery) megahertz(symbol string, query func(nvml.ClockType) (uint32, nvml.Return)) fleet.Reading {
	mhz, ret := call(q.driver, symbol, func() (uint32, nvml.Return) { return query(nvml.CLOCK_SM) })
	return q.reading(float64(mhz), ret)
}

func (q *cardQuery) throttles() []fleet.Throttle {
	bits, ret := call(q.driver, "nvmlDeviceGetCurrentClocksEventReasons", q.device.GetCurrentClocksEventReasons)
	if ret == nvml.ERROR_FUNCTION_NOT_FOUND { // drivers before 535
		bits, ret = call(q.driver, "nvmlDeviceGetCurrentClocksThrottleReasons", q.device.GetCurrentClocksThrottleReasons)
	}
	if !q.ok(ret) {
		return nil
	}
	reasons := []fleet.Throttle{}
	for bit, reason := range throttleBits {
		if bits&(1<<bit) != 0 {
			reasons = append(reasons, reason)
		}
	}
	return reasons
}

func (q *cardQuery) memoryErrors() fleet.MemoryErrors {
	count := func(kind nvml.MemoryErrorType) fleet.Reading {
		n, ret := call(q.driver, "nvmlDeviceGetTotalEccErrors", func() (uint64, nvml.Return) {
			return q.device.GetTotalEccErrors(kind, nvml.VOLATILE_ECC)
		})
		return q.reading(float64(n), ret)
	}
	wear := fleet.MemoryErrors{Corrected: count(nvml.MEMORY_ERROR_TYPE_CORRECTED), Uncorrected: count(nvml.MEMORY_ERROR_TYPE_UNCORRECTED)}
	rows, ret := call(q.driver, "nvmlDeviceGetRemappedRows", func() (int, nvml.Return) {
		corrected, uncorrected, pending, failed, ret := q.device.GetRemappedRows()
		wear.RemapPending, wear.RemapFailed = pending, failed
		return corrected + uncorrected, ret
	})
	wear.RemappedRows = q.reading(float64(rows), ret)
	return wear
}
