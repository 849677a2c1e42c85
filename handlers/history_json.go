package handlers

import (
	"context"

	"servescope/collector/fleet"
)

type historyReply struct {
	Signal    string `json:"signal"`
	Unit      string `json:"unit"`
	Simulated bool   `json:"simulated"`
	// Note qualifies the values, such as a total that covers only some of the fleet.
	Note string `json:"note"`
	// Points are those of the first of Series.
	Points []pointJSON  `json:"points"`
	Series []seriesJSON `json:"series"`
}

type seriesJSON struct {
	Name   string      `json:"name"`
	Points []pointJSON `json:"points"`
}

// pointJSON is Unix seconds and a value.
type pointJSON [2]fleet.Reading

func (s *server) historyJSON(ctx context.Context, r *request) (historyReply, error) {
	name := r.Params.Get("signal")
	result, _, err := s.readChart(ctx, r, name, largeChart.points)
	if err == nil && result.Chart != nil && len(result.Lines) == 0 {
		err = badRequest("%s is not a time series. It comes as /charts/%[1]s.csv.", name)
	}
	reply := historyReply{Signal: name, Unit: result.Unit, Simulated: r.Demo, Note: result.Note, Points: []pointJSON{}, Series: []seriesJSON{}}
	for _, line := range result.Lines {
		points := make([]pointJSON, len(line.Points))
		for i, point := range line.Points {
			points[i] = pointJSON{fleet.Known(float64(point.At.UnixMilli()) / 1000), point.Value}
		}
		reply.Series = append(reply.Series, seriesJSON{line.Label, points})
	}
	if len(reply.Series) > 0 {
		reply.Points = reply.Series[0].Points
	}
	return reply, err
}
