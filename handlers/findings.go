package handlers

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/a-h/templ"

	"servescope/collector/finding"
	"servescope/collector/fleet"
	"servescope/handlers/exposition"
	"servescope/views"
)

const (
	findingsPerPage = 20
	// maxSearchWords bounds the conditions of one query.
	maxSearchWords = 50
)

var severities = map[string]fleet.Severity{"info": fleet.Info, "warning": fleet.Warning, "critical": fleet.Critical}

// selectFindings reads the list's parameters. The page and the API share them.
func selectFindings(r *request, defaultState views.FindingState, defaultSize int) (views.FindingList, error) {
	state, badState := oneOf(r, "state", views.AllFindings, views.CurrentFindings, views.PastFindings)
	severity, badSeverity := oneOf(r, "severity", "info", "warning", "critical")
	rule, badRule := oneOf(r, "rule", finding.Rules...)
	page, badPage := r.number("page", 1, 1, math.MaxInt32)
	size, badSize := r.number("limit", defaultSize, 1, maxPageSize)
	filter := fleet.FindingFilter{
		Least: severities[severity], Rule: rule, Text: r.Params.Get("q"),
		Instance: fleet.Key{Proxy: r.ProxyName(r.Params.Get("proxy")), ID: r.Params.Get("instance")},
	}
	if len(r.Selector) > 0 {
		filter.Within = r.Snapshot
	}
	if len(filter.Words()) > maxSearchWords {
		return views.FindingList{}, badRequest("q is over the limit of %d words.", maxSearchWords)
	}
	return views.FindingList{Filter: filter, State: cmp.Or(state, defaultState), Page: page, Size: size}, cmp.Or(badState, badSeverity, badRule, badPage, badSize)
}

// fillFindings reads the list's page: current findings from the Snapshot, then past ones from the archive.
func (s *server) fillFindings(ctx context.Context, r *request, list *views.FindingList) (err error) {
	current := list.Filter.Select(r.Findings)
	// Asked about one Instance, the list has its share of a wider incident too.
	if id := list.Filter.Instance.ID; id != "" {
		current = nil
		for _, in := range r.WithID(id) {
			current = append(current, list.Filter.Select(in.Findings)...)
		}
	}
	list.CurrentTotal = len(current)
	if list.State == views.PastFindings {
		current = nil
	}
	list.Current = views.Paged[fleet.Finding]{All: current, Page: list.Page, Size: list.Size}.Shown()
	room := list.Size - len(list.Current)
	if list.State == views.CurrentFindings {
		room = 0
	}
	set, err := s.recordsFor(ctx, r, list.State != views.CurrentFindings)
	if err != nil {
		return err
	}
	if list.StoreFrom = set.storeFrom; set.unread != nil && list.State != views.CurrentFindings {
		list.Incomplete = "Findings from before servescope ran are missing: " + set.unread.Error() + "."
	} else if list.State != views.CurrentFindings {
		if list.Incomplete, err = s.missingFindings(ctx, r); err != nil {
			return err
		}
	}
	// What was last seen in this very Snapshot is still current in it.
	set.parts[0].To = set.parts[0].To.Add(-time.Millisecond)
	list.Past, list.PastTotal, err = readPage(set, max(0, (list.Page-1)*list.Size-len(current)), room, func(part records, offset, limit int) ([]fleet.Episode, int, error) {
		return part.Episodes(ctx, list.Filter, part.Period, offset, limit)
	})
	return err
}

func (s *server) findingsPage(ctx context.Context, r *request) (templ.Component, error) {
	return s.page(ctx, r, views.FindingsPage, "all-findings")
}

func (s *server) allFindingsPanel(ctx context.Context, r *request) (templ.Component, error) {
	list, err := selectFindings(r, views.AllFindings, findingsPerPage)
	if err == nil {
		err = s.fillFindings(ctx, r, &list)
	}
	if last := lastPage(list.Total(), max(1, list.Size)); err == nil && list.Page > last {
		list.Page = last
		err = s.fillFindings(ctx, r, &list)
	}
	if err != nil {
		return nil, err
	}
	list.Horizon = r.horizon
	view, err := s.drawEvidence(ctx, r, list.Current, list.Past)
	return views.FindingsList(view, list), err
}

type findingsReply struct {
	Total     int           `json:"total"`
	Page      int           `json:"page"`
	Limit     int           `json:"limit"`
	Simulated bool          `json:"simulated"`
	Findings  []episodeJSON `json:"findings"`
	// Incomplete says why some past findings are missing.
	Incomplete *string `json:"incomplete"`
	// Checks are about the whole fleet. So is AllClear, unless labels are given.
	AllClear bool        `json:"all_clear"`
	Checks   []checkJSON `json:"checks"`
}

type checkJSON struct {
	Name    string  `json:"name"`
	Checked int     `json:"checked"`
	Of      int     `json:"of"`
	Needs   *string `json:"needs"`
}

func describeChecks(checks []fleet.Check) []checkJSON {
	described := []checkJSON{}
	for _, check := range checks {
		if check.Checked == check.Applies {
			check.Needs = ""
		}
		described = append(described, checkJSON{check.Name, check.Checked, check.Applies, orNull(check.Needs)})
	}
	return described
}

type gapJSON struct {
	FromS fleet.Reading `json:"from_s"`
	ToS   fleet.Reading `json:"to_s"`
}

type episodeJSON struct {
	conclusionJSON
	Instance          *string            `json:"instance"`
	Proxy             *string            `json:"proxy"`
	Place             string             `json:"place"`
	State             views.FindingState `json:"state"`
	LastSeenS         fleet.Reading      `json:"last_seen_s"`
	Interrupted       bool               `json:"interrupted"`
	RecoveringSinceS  fleet.Reading      `json:"recovering_since_s"`
	UnconfirmedSinceS fleet.Reading      `json:"unconfirmed_since_s"`
	// Instances are the first of those that share a finding on a model.
	Instances []string         `json:"instances"`
	Gaps      []gapJSON        `json:"gaps"`
	Symptoms  []conclusionJSON `json:"symptoms"`
}

type conclusionJSON struct {
	Rule     string        `json:"rule"`
	Severity string        `json:"severity"`
	Summary  string        `json:"summary"`
	Evidence *string       `json:"evidence"`
	Advice   *string       `json:"advice"`
	SinceS   fleet.Reading `json:"since_s"`
	Chart    *string       `json:"chart"`
}

func (s *server) findingsJSON(ctx context.Context, r *request) (findingsReply, error) {
	list, err := selectFindings(r, views.CurrentFindings, maxPageSize)
	if err == nil {
		err = s.fillFindings(ctx, r, &list)
	}
	reply := findingsReply{Total: list.Total(), Page: list.Page, Limit: list.Size, Simulated: r.Demo, Findings: []episodeJSON{}}
	reply.AllClear, reply.Checks, reply.Incomplete = r.AllClear(), describeChecks(r.Checks), orNull(list.Incomplete)
	for _, found := range list.Current {
		reply.Findings = append(reply.Findings, describeEpisode(fleet.Episode{Finding: found, LastSeen: r.At}, views.CurrentFindings))
	}
	for _, episode := range list.Past {
		reply.Findings = append(reply.Findings, describeEpisode(episode, views.PastFindings))
	}
	return reply, err
}

func describeEpisode(e fleet.Episode, state views.FindingState) episodeJSON {
	conclusion := func(f fleet.Finding) conclusionJSON {
		return conclusionJSON{f.Rule, f.Severity.String(), f.Summary, orNull(f.Evidence), orNull(f.Advice), unixSeconds(f.Since), orNull(f.Chart)}
	}
	described := episodeJSON{
		conclusionJSON: conclusion(e.Finding), State: state, LastSeenS: unixSeconds(e.End()), Interrupted: e.Interrupted, Symptoms: []conclusionJSON{},
		Instance: orNull(e.Place.Instance.ID), Proxy: orNull(e.Place.Instance.Proxy), Place: e.Place.Title(),
	}
	described.RecoveringSinceS, described.UnconfirmedSinceS, described.Gaps = unixSeconds(e.RecoveringSince), unixSeconds(e.UnconfirmedSince), describeGaps(e.Gaps)
	described.Instances = []string{}
	for _, key := range e.Instances {
		described.Instances = append(described.Instances, key.ID)
	}
	for _, symptom := range e.Symptoms {
		described.Symptoms = append(described.Symptoms, conclusion(symptom))
	}
	return described
}

func describeGaps(gaps []fleet.Gap) []gapJSON {
	described := make([]gapJSON, len(gaps))
	for i, gap := range gaps {
		described[i] = gapJSON{unixSeconds(gap.From), unixSeconds(gap.To)}
	}
	return described
}

// exposeFindings leaves the wording out of the labels: it holds readings, and an alert whose labels
// change starts again.
func exposeFindings(g exposition.Group, findings []fleet.Finding) {
	counts, exposed := map[fleet.Severity]int{}, map[fleet.FindingKey]bool{}
	for _, found := range findings {
		counts[found.Severity]++
		if !exposed[found.Key()] {
			exposed[found.Key()] = true
			in := found.Place.Instance
			g.With("rule", found.Rule, "severity", found.Severity.String(), "place", cmp.Or(found.Place.Name, in.ID), "instance_id", in.ID, "proxy", in.Proxy).
				Flag("finding", "A finding that holds now. Its symptoms have no series of their own.", true)
		}
	}
	for severity := fleet.Info; severity <= fleet.Critical; severity++ {
		g.With("severity", severity.String()).Add("findings", "Findings that hold now.", counted(counts[severity]))
	}
}
