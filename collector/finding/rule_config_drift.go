package finding

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"servescope/collector/fleet"
)

type configDriftLimits struct {
	// WorseFactor is how many times its peers' latency makes a difference harmful.
	WorseFactor float64 `yaml:"worse_factor" default:"1.3" min:"1.01"`
}

const (
	maxSettingsNamed = 3
	// maxConfigurations bounds the different sets of settings that are counted in one group.
	maxConfigurations = 16
	// A difference that did no harm for harmlessAfter is not the cause of later trouble.
	harmlessAfter = 2 * time.Minute
	// noticeableS is the least time that a first token must lose.
	noticeableS = 0.1
)

// configuration is one set of settings, and how many members of a group have it.
type configuration struct {
	settings map[string]string
	members  int
}

func (g *group) addSettings(settings map[string]string) {
	if i := slices.IndexFunc(g.configurations, func(c configuration) bool { return maps.Equal(c.settings, settings) }); i >= 0 {
		g.configurations[i].members++
	} else if len(settings) > 0 && len(g.configurations) < maxConfigurations {
		g.configurations = append(g.configurations, configuration{settings, 1})
	}
}

// otherConfiguration returns the most common one that differs from own, and how many have own.
func (g *group) otherConfiguration(own map[string]string) (other configuration, sameAsOwn int) {
	for _, c := range g.configurations {
		if len(differingSettings(own, c.settings)) == 0 {
			sameAsOwn += c.members
		} else if c.members > other.members {
			other = c
		}
	}
	return other, sameAsOwn
}

// differingSettings leaves out the names that only one side has, as between two versions.
func differingSettings(a, b map[string]string) (names []string) {
	for name, value := range a {
		if other, both := b[name]; both && other != value {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func checkConfigDrift(e *evidence) fleet.Finding {
	own := e.changes.settings
	if len(own) == 0 || len(e.sameGPUs.configurations) < 2 {
		return fleet.Finding{}
	}
	usual, sameAsOwn := e.sameGPUs.otherConfiguration(own)
	if usual.members == 0 || usual.members < sameAsOwn {
		return fleet.Finding{}
	}
	harm, excess, compared := e.worseThanPeers()
	if harm == "" && e.isSlow && !e.changes.settingsAt.IsZero() {
		harm, excess = "It became slow after that setting changed.", 1
	}
	if (compared || e.activeMinute() != nil) && harm == "" && !e.isSlow && !e.alerts.pending() {
		e.harmlessSince = fleet.Later(e.changes.settingsAt, cmp.Or(e.harmlessSince, e.now))
		if e.now.Sub(e.harmlessSince) >= harmlessAfter {
			e.provedHarmlessAt = e.now
		}
	} else {
		e.harmlessSince = time.Time{}
	}

	var differences []string
	for _, name := range differingSettings(own, usual.settings) {
		differences = append(differences, fmt.Sprintf("%s=%s (its peers: %s)", name, own[name], usual.settings[name]))
	}
	if more := len(differences) - maxSettingsNamed; more > 0 {
		differences = append(differences[:maxSettingsNamed], fmt.Sprint(more, " more differences"))
	}
	found := fleet.Finding{
		Severity: fleet.Info, Label: "other settings", Summary: "It runs with " + inWords(differences), Chart: "ttft",
		Evidence: "Nothing shows that this does harm.", Advice: "If the difference is not intended, restart it with its peers' settings.",
	}
	switch {
	case harm != "" && !e.provedHarmlessAt.After(e.changes.settingsAt):
		found.Severity, found.Evidence, found.Excess = fleet.Warning, harm, excess
		if !e.isSlow { // or else the finding of that leads the sentence
			found.Summary = "It is slower than its peers, and runs with " + inWords(differences)
		}
	case usual.members == sameAsOwn: // neither side is the odd one
		return fleet.Finding{}
	}
	return found
}

// worseThanPeers returns a sentence if the Instance is slower than its peers under like traffic.
func (e *evidence) worseThanPeers() (harm string, excess float64, compared bool) {
	factor := e.threshold(e.limits.ConfigDrift.WorseFactor)
	if e.exceeds(promptSize, largerRequests) || e.exceeds(requestRate, moreTraffic) {
		return "", 0, false
	}
	own, usual, ok := e.compareIn(e.sameGPUs, meanKV)
	if ok && e.isSlow && own-usual >= e.threshold(e.limits.HotInstance.KVGap) && slices.Max(e.sameGPUs.capacities) > fleet.SameCapacity*e.capacity &&
		e.Gauge(fleet.KVUsage).AtLeast(e.threshold(e.limits.KVPressure.Usage)) {
		return fmt.Sprintf("Its KV cache is smaller than its peers', and %s full where theirs are %s.", percent(own), percent(usual)), 1, true
	}
	// Where the GPUs are unknown, a peer with another size of KV cache may have other GPUs.
	sameHardware := e.sameGPUs
	if e.GPUSet() == (fleet.GPUSet{}) {
		sameHardware = e.alike
	}
	for _, c := range [...]struct {
		of      measure
		what    string
		atLeast float64
	}{{firstTokenTime, "Its first tokens take", noticeableS}, {tokenTime, "Each of its tokens takes", 0}} {
		own, usual, ok := e.compareIn(sameHardware, c.of)
		if compared = compared || ok; ok && usual > 0 && own >= factor*usual && own-usual >= c.atLeast {
			return fmt.Sprintf("%s %s, against %s on its median peer (limit %g×).", c.what, latency(own), latency(usual), e.limits.ConfigDrift.WorseFactor), own / usual / factor, true
		}
	}
	return "", 0, compared
}
