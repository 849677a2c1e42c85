package main

import (
	"path/filepath"
	"strings"
	"testing"

	"servescope/collector/run/aiperf/aiperftest"
)

func TestARunsTimelineHasABarForEachRequestByConversation(t *testing.T) {
	t.Parallel()
	in := func(conversation string, second int) string {
		return strings.Replace(aiperftest.Record("profiling", second, 250), `"conversation_id":"c"`, `"conversation_id":"`+conversation+`"`, 1)
	}
	failed := strings.Replace(in("<b>two", 3), `"error":null`, `"error":{"code":503,"type":"Busy","message":"<script>no</script>"}`, 1)
	records := filepath.Join(t.TempDir(), requestRecords)
	writeFile(t, records, aiperftest.Record("warmup", -5, 1)+in("one", 0)+in("<b>two", 1)+in("one", 2)+failed+in("one", 4))
	c, reports := withRuns(t, records)
	path := "/runs/" + reports[0].id()

	for query, want := range map[string]struct {
		bars int
		foot string
	}{"": {5, "2 conversations"}, "failed=1": {2, "1 of 2"}, "q=ONE": {3, "1 of 2"}, "phase=warmup": {1, "1 request"}} {
		timeline := c.page(path + "?" + query).first("#timeline")
		if wantPhrases(t, timeline.first("#timeline-foot").text(), want.foot); len(timeline.all(".mark")) != want.bars {
			t.Errorf("%q has %d bars, want %d", query, len(timeline.all(".mark")), want.bars)
		}
	}
	bars := c.page(path).first("#timeline").all(".mark")
	wantPhrases(t, c.follow(bars[1]).first("#row-details").text(), "one · 2.000 s to 3.000 s", "to first token 250.0 25.0", "decode 750.0 75.0", "Prompt tokens 1,500")
	wantPhrases(t, c.follow(bars[4]).first("#row-details").text(), "<b>two", "503 Busy <script>no</script>", "Prompt tokens 500")
	wantPhrases(t, c.page(path+"?row=3").text(), "is not kept here")
}
