package handlers

import (
	"context"

	"servescope/collector/fleet"
)

// The API has types of its own, so that its keys cannot change by accident. Unknown is null,
// ratios are 0 to 1, and other keys end in their unit.

type instancesReply struct {
	Total     int              `json:"total"`
	Page      int              `json:"page"`
	Limit     int              `json:"limit"`
	Simulated bool             `json:"simulated"`
	Instances []instanceJSON   `json:"instances"`
	Groups    []labelGroupJSON `json:"groups,omitempty"`
	// GoneOmittedUntilS says that Instances which went up to then may be missing.
	GoneOmittedUntilS fleet.Reading `json:"gone_omitted_until_s"`
}

type instanceJSON struct {
	ID             string          `json:"id"`
	Proxy          *string         `json:"proxy"`
	State          fleet.State     `json:"state"`
	Lifecycle      fleet.Lifecycle `json:"lifecycle"`
	Address        *string         `json:"address"`
	Model          *string         `json:"model"`
	Tags           []string        `json:"tags"`
	Labels         fleet.Labels    `json:"labels"`
	Badges         badgesJSON      `json:"badges"`
	LastSeenAgeS   fleet.Reading   `json:"last_seen_age_s"`
	ReportAgeS     fleet.Reading   `json:"report_age_s"`
	Admission      *string         `json:"admission"`
	Inflight       fleet.Reading   `json:"inflight"`
	PendingPrefill fleet.Reading   `json:"pending_prefill"`
	CPUUsage       fleet.Reading   `json:"cpu_usage"`
	MemoryUsage    fleet.Reading   `json:"memory_usage"`
	GPUUsage       fleet.Reading   `json:"gpu_usage"`
	GPUMemoryUsage fleet.Reading   `json:"gpu_memory_usage"`
	NetworkRxMbps  fleet.Reading   `json:"network_rx_mbps"`
	NetworkTxMbps  fleet.Reading   `json:"network_tx_mbps"`
	ExpectedTPOTMs fleet.Reading   `json:"expected_tpot_ms"`
	Engine         *totalsJSON     `json:"engine"`
	Findings       []findingJSON   `json:"findings"`
}

type badgesJSON struct {
	CPU *string `json:"cpu"`
	GPU *string `json:"gpu"`
	NIC *string `json:"nic"`
}

type findingJSON struct {
	Rule     string `json:"rule"`
	Severity string `json:"severity"`
	Summary  string `json:"summary"`
}

func instancesJSON(_ context.Context, r *request) (instancesReply, error) {
	list, err := selectInstances(r, maxPageSize)
	if err != nil {
		return instancesReply{}, err
	}
	return instancesReply{
		Total: len(list.All), Page: list.Page, Limit: list.Size, Simulated: r.Demo,
		Instances: r.describe(list.Shown()), Groups: describeGroups(r), GoneOmittedUntilS: unixSeconds(r.GoneOmittedUntil),
	}, nil
}

func (r *request) describe(instances []*fleet.Instance) []instanceJSON {
	ratio := func(percent fleet.Reading) fleet.Reading { return percent.Over(fleet.Known(100)) }
	described := make([]instanceJSON, len(instances))
	for i, in := range instances {
		badges := in.Machine.Badges()
		described[i] = instanceJSON{
			ID:             in.ID,
			Proxy:          orNull(in.Proxy),
			State:          in.State,
			Lifecycle:      in.Phase(),
			Address:        orNull(in.Address()),
			Model:          orNull(in.Model),
			Tags:           append([]string{}, in.Tags...),
			Labels:         orEmpty(in.Labels),
			Badges:         badgesJSON{orNull(badges.CPU), orNull(badges.GPU), orNull(badges.NIC)},
			LastSeenAgeS:   in.AgeAt(in.Liveness.AgeS, r.At),
			ReportAgeS:     in.AgeAt(in.Report.AgeS, r.At),
			Admission:      orNull(in.Report.Admission),
			Inflight:       in.Load.Inflight,
			PendingPrefill: in.Load.PendingPrefill,
			CPUUsage:       ratio(in.Machine.CPU.UsagePct),
			MemoryUsage:    ratio(in.Machine.Memory.UsedPct()),
			GPUUsage:       ratio(in.Report.GPUPct),
			GPUMemoryUsage: ratio(in.Report.GPUMemory.UsedPct()),
			NetworkRxMbps:  in.Machine.Network.RxMbps,
			NetworkTxMbps:  in.Machine.Network.TxMbps,
			ExpectedTPOTMs: in.ExpectedTPOT.Times(1000),
			Findings:       make([]findingJSON, len(in.Findings)),
		}
		if in.Engine != nil {
			described[i].Engine = new(describeTotals(in.Engine))
		}
		for j, found := range in.Findings {
			described[i].Findings[j] = findingJSON{found.Rule, found.Severity.String(), found.Summary}
		}
	}
	return described
}

func orEmpty(labels fleet.Labels) fleet.Labels {
	if labels == nil {
		return fleet.Labels{}
	}
	return labels
}

func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
