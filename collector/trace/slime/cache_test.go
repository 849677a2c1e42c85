package slime

import (
	"fmt"
	"strings"
	"testing"

	"servescope/collector/trace"
)

func TestACacheWithRewrittenValues(t *testing.T) {
	const (
		clean = `{"cache_version":1,"rows":[{"sample_index":7,"group_index":3,"items":[
			{"state":"closed_span","name":"call","span_id":"a","attempt":1,"start_ts":10,"end_ts":12.5,"attrs":{"start_attrs":{}}}]}]}`
		read = "#7 3 1 2.5s"
	)
	for _, test := range [][3]string{
		{`"attempt":1`, `"attempt":1.0`, read},
		{`"attempt":1`, `"attempt":"1"`, read},
		{`:7,"group_index":3`, `:7.0,"group_index":3.0`, read},
		{`12.5`, `"12.5"`, read},
		{`12.5`, `"n/a"`, "/rows/0: /items/0/end_ts must be a number"},
		{`12.5`, `""`, "/rows/0: /items/0/end_ts must be a number"},
		{`12.5`, `NaN`, `/rows/0: item "call": its time is not in Unix seconds`},
		{`"closed_span"`, `4`, "/rows/0: /items/0/state must be text"},
		{`{"start_attrs":{}}`, `[]`, `/rows/0: item "call": /attrs must be an object, and is []`},
		{`{}`, `5`, `/rows/0: item "call": /start_attrs must be an object`},
	} {
		var got string
		err := ReadCache(strings.NewReader(strings.Replace(clean, test[0], test[1], 1)), new(trace.Origin), func(row *trace.Row) error {
			got = fmt.Sprintf("%s %s %d %s", row.Name, row.Group, row.Spans[0].Attempt, row.Own)
			return nil
		})
		if err != nil {
			got = err.Error()
		}
		if got != test[2] {
			t.Errorf("with %s: got %s, want %s", test[1], got, test[2])
		}
	}
}
