package chart_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"servescope/views/chart"
)

func TestShortNamesKeepWhatDiffers(t *testing.T) {
	const model = "Qwen_Qwen2.5-7B-Instruct-GPTQ-"
	for _, test := range [][2][]string{
		{{"c1", "c2", ""}, {"c1", "c2", ""}},
		{{model + "Int4-openai-chat-concurrency1", model + "Int4-openai-chat-concurrency16"}, {"…concurrency1", "…concurrency16"}},
		{
			{model + "Int4-openai-chat-concurrency1", model + "Int8-openai-chat-concurrency1", model + "Int8-openai-chat-concurrency2"},
			{"…Int4…concurrency1", "…Int8…concurrency1", "…Int8…concurrency2"},
		},
		{{model + ", 0.5 requests/s", model + ", 16 requests/s", model + ", concurrency 8"}, {"…0.5 requests/s", "…16 requests/s", "…concurrency 8"}},
		{
			{"mean", "0 (llama-70b-decode-7d9f8c-x2k4p.serving.svc.cluster.local:8000)", "0 (llama-70b-decode-7d9f8c-b7wqz.serving.svc.cluster.local:8000)"},
			{"mean", "…x2k4p…", "…b7wqz…"},
		},
	} {
		if got := chart.Shorten(test[0], 190); !slices.Equal(got, test[1]) {
			t.Errorf("got %q, want %q", got, test[1])
		}
	}
}

func TestShortNamesFitAndStayApart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		word := rapid.SampledFrom([]string{"vllm", "-", "a", "b", "2.5", "夜间", "…", "#2", "/", strings.Repeat("x", 40)})
		name := rapid.Custom(func(t *rapid.T) string { return strings.Join(rapid.SliceOfN(word, 0, 80).Draw(t, "words"), "") })
		names, width := rapid.SliceOfNDistinct(name, 1, 12, rapid.ID).Draw(t, "names"), rapid.IntRange(60, 320).Draw(t, "width")
		short := chart.Shorten(names, width)
		for i, text := range short {
			if chart.TextWidth(text) > width+1 || slices.Index(short, text) != i {
				t.Fatalf("%q at %d px", short, width)
			}
		}
	})
}

func TestALegendTellsPodsApart(t *testing.T) {
	labels := draw(t, chart.Lines{Lines: labelled(eleven("production/vllm-llama-3-70b-instruct-%x.serving.svc.cluster.local:8000")...)}, small).texts("chart-legend")
	for i, id := range eleven("%x") {
		if !strings.Contains(labels[i], id) {
			t.Errorf("%q lacks %s", labels[i], id)
		}
	}
}

func TestCrowdedSpotsSayHowManyHaveNoLabel(t *testing.T) {
	curve := chart.Curve{Spots: []chart.Spot{{Label: "far", X: 100, Y: 100}}}
	for i := range 49 {
		curve.Spots = append(curve.Spots, chart.Spot{Label: fmt.Sprint("run number ", i), X: 10, Y: 10})
	}
	img := draw(t, chart.Curves{Curves: []chart.Curve{curve}}, chart.Options{Width: 500, PlotHeight: 200})
	drawn := len(slices.DeleteFunc(slices.Clone(img.Texts), func(s shape) bool { return !strings.HasSuffix(s.Class, "chart-legend") }))
	if want := fmt.Sprintf("No room for %d of 50 labels.", 50-drawn); drawn < 4 || !strings.HasPrefix(strings.Join(img.texts("chart-caption"), " "), want) {
		t.Errorf("%d labels, and the note %q", drawn, img.texts("chart-caption"))
	}
}
