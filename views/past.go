package views

import (
	"maps"
	"net/url"
	"strconv"
	"time"

	"github.com/a-h/templ"
)

// Past marks a View whose Snapshot is of an earlier time.
type Past struct {
	// Asked is the time in the URL, and Now that of the latest poll.
	Asked, Now time.Time
	// ReadingsAt is the time of the oldest readings on show. It is zero if nothing was recorded.
	ReadingsAt time.Time
	// FromStore marks a Snapshot that was worked out from Prometheus's samples.
	FromStore bool
	// Params are the URL's own, before any handler added to them.
	Params url.Values
}

// Timestamp writes a time as the at parameter.
func Timestamp(t time.Time) string {
	return strconv.FormatFloat(float64(t.UnixMilli())/1000, 'f', -1, 64)
}

// Clock words a time in the viewer's zone.
func (v View) Clock(t time.Time) string { return v.clock(t).Text }

// urlAt is this very page at another time, or for the zero time as it is now.
func (p *Past) urlAt(t time.Time) templ.SafeURL {
	params := maps.Clone(p.Params)
	params.Del("at")
	params.Del("zoom")
	if !t.IsZero() {
		params.Set("at", Timestamp(t))
	}
	return templ.SafeURL("?" + params.Encode())
}

// asOf returns a View whose links lead to an earlier time. Its fleet stays the same.
func (v View) asOf(t time.Time) View {
	then := *v.Snapshot
	then.At = t
	v.Snapshot, v.Params, v.Past = &then, v.kept(viewerParams), &Past{Asked: t}
	v.Params.Set("at", Timestamp(t))
	return v
}

// pickedTime is the picker's value. The browser's field knows no zones.
func (v View) pickedTime() string {
	t := v.At
	if v.Past != nil {
		t = v.Past.Asked
	}
	return t.In(v.Zone).Format("2006-01-02T15:04:05")
}

// pickerParams are those that the picker carries along.
func (v View) pickerParams() url.Values {
	params := maps.Clone(v.Params)
	params.Del("at")
	params.Del("since")
	params.Del("zoom")
	return params
}
