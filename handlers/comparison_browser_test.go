package handlers_test

import (
	"testing"
)

func TestAWideComparisonKeepsItsRowLabelsInView(t *testing.T) {
	t.Parallel()
	c, runs := withLongSweep(t, 14)
	b := openTab(t, c.URL+"/runs/compare?run="+idsOf(runs))
	for _, width := range []int{1280, 390} {
		b.Resize(width, 900)
		b.want(`(() => {
			const region = document.querySelector(".comparison .scroll");
			region.scrollLeft = region.scrollWidth;
			const label = document.querySelector("#figure-ttft_p50 th").getBoundingClientRect();
			return [region.scrollLeft > 0, Math.abs(label.left - region.getBoundingClientRect().left) < 1, label.width < region.clientWidth / 2];
		})()`, "true,true,true")
		b.want(`document.documentElement.scrollWidth - document.documentElement.clientWidth`, "0")
	}
}

func TestNoLabelOfTheFrontierCoversAPointOrALabel(t *testing.T) {
	t.Parallel()
	c, runs := withLongSweep(t, 14)
	b := openTab(t, c.URL+"/charts/frontier?run="+idsOf(runs))
	b.settle()
	b.want(`(() => {
		const chart = document.querySelector("figure svg");
		const labels = [...chart.querySelectorAll("text.chart-legend")].map((text) => text.getBoundingClientRect());
		const dots = chart.querySelector(".chart-spot");
		const points = [...dots.getAttribute("d").matchAll(/M (\d+) (\d+)/g)].map(([, x, y]) => new DOMPoint(x, y).matrixTransform(dots.getScreenCTM()));
		const covers = (box, p) => p.x > box.left - 2 && p.x < box.right + 2 && p.y > box.top && p.y < box.bottom;
		const overlap = (a, b) => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom - 2 && b.top < a.bottom - 2;
		return [points.length, labels.length, labels.filter((box) => points.some((p) => covers(box, p)) || labels.some((other) => overlap(box, other))).length];
	})()`, "14,14,0")
}

func TestTheFormsOfRunsFitAndAnswerInPlace(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	c.addEngine(func(float64) string { return "vllm:kv_cache_usage_perc{model_name=\"m\"} 0.6\n" })
	c.start().step()
	runs := append(c.uploadRuns(writeRun(t, t.TempDir(), 1)), c.uploadRuns(writeRun(t, t.TempDir(), 2))...)
	b := newTab(t) // a refusal is an error in the browser's console
	b.Open(c.URL + "/runs")
	for width := 1000; width <= 1440; width += 40 {
		b.Resize(width, 900)
		b.want(`[...document.querySelectorAll(".fields > label > *")].filter((field) => field.getBoundingClientRect().right > field.parentElement.getBoundingClientRect().right + 1).length`, "0")
	}

	b.Click(`#run-list input`)
	b.submitBy("#compare")
	b.waitForText("#refusal", "two or more")
	b.Click(`#run-list input:not(:checked)`)
	b.submitBy("#compare")
	b.waitForText("h1", "2 runs compared")

	b.Open(runs[0].URL)
	b.Eval(one("#rename input")+`.value = " "`, nil)
	b.submitBy("#rename button")
	b.WaitFor(`(({ top, bottom }) => top > 0 && bottom <= innerHeight)(document.querySelector("#refusal").getBoundingClientRect())`)
}
