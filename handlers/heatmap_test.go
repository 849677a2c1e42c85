package handlers_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"servescope/collector/fleet"
)

// soundHost has one GPU, without any fault.
func soundHost(id string) fleet.Machine {
	return fleet.Machine{Hostname: "rack-" + id, GPUs: fleet.Inventory[fleet.GPU]{Devices: []fleet.GPU{{UUID: "GPU-" + id, Model: "NVIDIA H100"}}}}
}

// heatLevels returns the colours that the heatmap of a measure has over the last 10 s.
func (c *console) heatLevels(measure string) string {
	c.T.Helper()
	page := c.Page("/?range=10s&measure=" + measure)
	return strings.Join(slices.DeleteFunc([]string{"low2", "low1", "usual", "high1", "high2", "high3"}, func(level string) bool {
		return !page.Has(".chart-heat.chart-heat-" + level)
	}), " ")
}

func TestAHeatmapColoursTheReplicasWithAFindingAndNotTheHealthyOne(t *testing.T) {
	t.Parallel()
	t.Run("one of two hangs", func(t *testing.T) {
		t.Parallel()
		f := newLabelledFleet(t)
		a := f.addReplica("a", "chat", "", usualBounds, fine)
		f.addReplica("b", "chat", "", usualBounds, fine)
		f.start().run(time.Minute)
		a.set(served{running: 4})
		f.run(2 * time.Minute)
		f.want("output", f.heatLevels("throughput"), "low2 usual")
		f.want("TPOT, which the hung one lacks", f.heatLevels("tpot"), "usual")
	})
	t.Run("two of three fail", func(t *testing.T) {
		t.Parallel()
		f := newLabelledFleet(t)
		for id, failed := range map[string]float64{"a": 50, "b": 51, "c": 0} {
			f.addReplica(id, "chat", "", usualBounds, served{firstTokens: fine.firstTokens, failed: failed, running: 4})
		}
		f.start().run(time.Minute)
		f.want("errors", f.heatLevels("errors"), "usual high3")
	})
}

func TestAHeatmapComparesAReplicaWhoseHardwareIsUnknown(t *testing.T) {
	t.Parallel()
	f := newLabelledFleet(t)
	for _, id := range []string{"a", "b"} {
		f.addReplica(id, "chat", "", usualBounds, fine)
		f.addAgent(id, soundHost(id))
	}
	f.addReplica("c", "chat", "", usualBounds, served{firstTokens: fine.firstTokens, tpot: 0.06, running: 4})
	f.start().run(time.Minute)
	f.want("TPOT", f.heatLevels("tpot"), "usual high2")
}

func TestAHeatmapComparesTheLastReplicaWithItsOwnPast(t *testing.T) {
	t.Parallel()
	c, replicas := startOnReplicas(t, 2)
	c.run(5 * time.Minute)
	replicas.change(0, func(r *replica) { r.down = true })
	replicas.setTPOT(1, 60)
	c.run(90 * time.Second)
	c.want("it is coloured", c.Page("/?measure=tpot").Has(".chart-heat.chart-heat-high2"), true)
}

func TestWorkersOfAnotherRoleDoNotTakeTheOddReplicasRow(t *testing.T) {
	t.Parallel()
	f := withThresholds(t, "disabled: [slow_decode, slow_for_load]")
	decoders := map[string]*modelReplica{}
	for i := range 30 {
		id := fmt.Sprint("d", i)
		decoders[id] = f.addReplica(id, "chat", "role: decode", usualBounds, fine)
	}
	for i := range 10 {
		f.addReplica(fmt.Sprint("p", i), "chat", "role: prefill", usualBounds, served{firstTokens: fine.firstTokens, tpot: 0.09, running: 4})
	}
	f.start().run(2 * poll)
	rows, odd := heatmapRows(f.Page("/?measure=tpot")), 0
	for slices.Contains(rows, fmt.Sprint("d", odd, " · decode")) {
		odd++
	}
	decoders[fmt.Sprint("d", odd)].set(served{firstTokens: fine.firstTokens, tpot: 0.05, running: 4})
	f.run(30 * time.Second)
	f.want("it has a row", slices.Contains(heatmapRows(f.Page("/?measure=tpot")), fmt.Sprint("d", odd, " · decode")), true)
}
