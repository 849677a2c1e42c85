package handlers

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"servescope/collector/fleet"
	"servescope/collector/replay"
	"servescope/handlers/trend"
	"servescope/views"
)

const (
	suggestionsShown = 5
	// provenOnInstance is how many of an Instance's findings come with their charts.
	provenOnInstance = 4
)

func (s *server) instancePage(ctx context.Context, r *request) (templ.Component, error) {
	// The decoded path is the id, whether or not something on the way decoded its slashes.
	if id := strings.TrimPrefix(r.path, "/instances/"); id != "" {
		r.Params.Set("id", id)
	}
	return s.showInstance(ctx, r, views.InstancePage)
}

func (s *server) instancePanel(ctx context.Context, r *request) (templ.Component, error) {
	return s.showInstance(ctx, r, views.Instance)
}

func (s *server) showInstance(ctx context.Context, r *request, component func(views.View, views.InstanceDetail) templ.Component) (templ.Component, error) {
	detail, err := s.instanceDetail(ctx, r)
	if err != nil {
		return nil, err
	}
	view, err := s.drawEvidence(ctx, r, firstOf(detail.Findings, provenOnInstance), nil)
	return component(view, detail), err
}

func (s *server) instanceDetail(ctx context.Context, r *request) (views.InstanceDetail, error) {
	in, err := s.findInstance(ctx, r, "id")
	if err != nil {
		return views.InstanceDetail{}, err
	}
	detail := views.InstanceDetail{Instance: in}
	if err := s.drawInstance(ctx, r, &detail); err != nil {
		return detail, err
	}
	if detail.Requests, err = s.requestsOf(ctx, r, in); err != nil {
		return detail, err
	}
	if detail.Events, err = s.instanceEvents(ctx, r, in.Key); err != nil {
		return detail, err
	}
	raw := in.Raw
	if raw == nil {
		raw, err = json.Marshal(in)
	}
	detail.RawJSON = preview(raw)
	return detail, err
}

// drawInstance draws the leading charts, and the folded ones only if their section is open.
func (s *server) drawInstance(ctx context.Context, r *request, detail *views.InstanceDetail) error {
	window, err := s.window(r, mediumChart.points)
	if err != nil {
		return err
	}
	subject := trend.Subject{Snapshot: r.Snapshot, Scope: detail.Scope(), Instance: detail.Instance}.AgainstPeers(window.From)
	detail.Stages = stagesOf(subject)
	leading, ofEngine, ofHost := trend.ForInstancePage(subject)
	for _, section := range []struct {
		trends      *views.Trends
		title, fold string
		specs       []trend.Spec
	}{
		{&detail.Leading, "History", "", leading},
		{&detail.EngineTrends, "More engine charts", views.EngineChartsFold, ofEngine},
		{&detail.Trends, "More host charts", views.HostChartsFold, ofHost},
	} {
		if len(section.specs) == 0 {
			continue
		}
		if section.fold == "" || slices.Contains(r.Params["open"], section.fold) {
			if *section.trends, err = s.drawTrends(ctx, r, subject, section.specs, mediumChart); err != nil {
				return err
			}
		}
		section.trends.Title, section.trends.Scope, section.trends.Storage, section.trends.HasPeers = section.title, subject.Scope, s.Storage, subject.Peers.Total > 0
	}
	return nil
}

// stagesOf splits the last minute's requests into stages, on an Instance and on its peers together.
func stagesOf(subject trend.Subject) (stages views.Stages) {
	if subject.Instance.Engine == nil || subject.Instance.Engine.Up == 0 {
		return stages
	}
	stages.Own = subject.Instance.Engine.Stages()
	var peers fleet.EngineGroup
	var counted int
	for _, peer := range subject.Peers.Sample {
		if peer.Engine != nil && peer.Engine.Up > 0 && peer.Engine.Minute.Mean(fleet.TTFT).IsKnown() {
			peers.Members, counted = append(peers.Members, peer.Engine.Members...), counted+1
		}
	}
	if counted > 0 {
		peers.EngineTotals = fleet.Combine(peers.Members)
		stages.Peers, stages.PeersLabel = peers.Stages(), subject.Peers.Label(counted)
	}
	return stages
}

// findInstance returns the Instance that a parameter names. One that vanished long ago is only in the archive.
func (s *server) findInstance(ctx context.Context, r *request, parameter string) (*fleet.Instance, error) {
	id, proxy := r.Params.Get(parameter), r.Params.Get("proxy")
	if id == "" {
		return nil, badRequest("Name an Instance with %s=.", parameter)
	}
	if in := r.Find(id, proxy); in != nil {
		return in, nil
	}
	if r.Past != nil {
		return nil, r.unrecorded(http.StatusNotFound, replay.Gap{}, "No Instance with the id “%s” was listed at %s.", id, r.Clock(r.Past.Asked))
	}
	archived, err := s.Archive.Find(ctx, id, r.ProxyName(proxy))
	if err == nil && archived == nil {
		archived, err = s.findInStore(ctx, r, id)
	}
	if err != nil {
		return nil, err
	}
	if archived != nil {
		return r.Recalled(archived), nil
	}
	missing := notFound("No Instance with the id “%s” has been seen within the retention. Ids are case-sensitive.", id)
	if proxy != "" {
		missing = notFound("No Instance with the id “%s” has been seen on Proxy %s within the retention.", id, proxy)
	}
	if trimmed, err := s.Archive.Trimmed(ctx); err != nil {
		return nil, err
	} else if trimmed.Instances.After(r.horizon) {
		missing = notFound("There is no record of an Instance with the id “%s”. Some from before %s were deleted to stay within --retention-size.", id, r.Clock(trimmed.Instances))
	}
	missing.suggestions = similar(r.Snapshot, id)
	return nil, missing
}

// similar returns the Instances that match the id, or the longest start of it that matches any.
func similar(s *fleet.Snapshot, id string) []*fleet.Instance {
	const shortest, longest = 3, 40
	start := []rune(id)
	for n := min(len(start), longest); n >= min(shortest, len(start)); n = n * 3 / 4 {
		if found := s.Select(fleet.Query{Text: string(start[:n]), Sort: fleet.ByID}); len(found) > 0 {
			return firstOf(found, suggestionsShown)
		}
	}
	return nil
}
