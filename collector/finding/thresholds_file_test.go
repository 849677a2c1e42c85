package finding

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestAThresholdsFileAsPeopleSaveIt(t *testing.T) {
	const clean = "gpu_hot:\n  warning_celsius: 85\n"
	for _, text := range []string{
		clean, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), "---\n# ours\n" + clean + "kv_pressure:\n  # usage: 0.8\ndisabled:\n",
		`{"gpu_hot": {"warning_celsius": "85"}}`, "{\n\t\"gpu_hot\": {\n\t\t\"warning_celsius\": 85.0\n\t}\n}",
	} {
		limits := Defaults(testPoll).limits
		if err := limits.parse([]byte(text)); err != nil || limits.GPUHot.WarningC != 85 || limits.KVPressure.Usage != 0.9 {
			t.Errorf("%q gives %v and %v, error %v", text, limits.GPUHot, limits.KVPressure.Usage, err)
		}
	}
}

func TestAMistakeInTheThresholdsIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"gpu_hott: {}":                                      `line 1: there is no section "gpu_hott"`,
		"gpu_hot:\n  warning: 85":                           `line 2: gpu_hot has no setting "warning". It has warning_celsius`,
		"gpu_hot: 85":                                       `gpu_hot must hold lines of "name: value"`,
		"gpu_hot: {warning_celsius: 95}":                    "is above critical_celsius",
		"kv_pressure: {usage: 90}":                          `from 0.1 to 1, not "90"`,
		"kv_pressure:\n  usage: 0,9":                        `not "0,9"`,
		"kv_pressure: {usage: NaN}":                         `not "NaN"`,
		"kv_pressure: {}\nkv_pressure: {}":                  "line 2: kv_pressure is given twice",
		"delays: {fire_after_seconds: 5m}":                  `not "5m"`,
		"slos: {signal: ttft}":                              "slos must be a list",
		"slos: [ttft]":                                      "an SLO must hold lines",
		"slos:\n- {signal: tft}":                            `line 2: an SLO's signal must be ttft, tpot, e2e or errors, not "tft"`,
		"slos: [{target: 0.99}]":                            "needs a signal",
		"slos: [{signal: errors}]":                          "needs a target",
		"slos: [{signal: ttft, target: 0.9}]":               "needs seconds",
		"slos: [{target: 99}]":                              `such as 0.99 for 99 %, not "99"`,
		"slos: [{target: 1}]":                               "to below 1",
		"slos: [{target: NaN}]":                             `not "NaN"`,
		"slos: [{seconds: 500ms}]":                          `slos.seconds must be a plain number`,
		"slos: [{models: a}]":                               `an SLO has no setting "models"`,
		"slos: [{model: [a, b]}]":                           "a model must be a name or a pattern",
		"slos: [{signal: errors, target: 0.9, seconds: 1}]": "takes no seconds",
		"slos:" + strings.Repeat("\n- {signal: errors, target: 0.9}", 101): "limit of 100",
		"slo_burn: {short_seconds: 7200}":                                  "is above long_seconds",
		"models: [a]":                                                      "models must hold lines",
		"models:\n  a:\n    stalled: {x: 1}":                               `models: a: line 3: stalled has no setting "x"`,
		"models: {a: {slos: []}}":                                          "goes at the top of the file",
		"models: &m {a: {models: *m}}":                                     "models cannot be set for one model",
		"models: {a: {gpu_hot: {}}}":                                       "gpu_hot cannot be set for one model",
		"disabled: gpu_hot":                                                "must be a list",
		"disabled: [hot]":                                                  `there is no rule "hot"`,
		strings.Repeat("#", maxFileBytes+1):                                "limit of 1 MiB",
		"gpu_hot:\n\twarning_celsius: 85\n# ":                              "line 2",
	} {
		if err := Defaults(testPoll).limits.parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %v, want %q", text, err, want)
		}
	}
}

func TestTheManualHasEveryRuleAndDefault(t *testing.T) {
	manual, err := os.ReadFile("../../docs/findings.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range Rules {
		if !strings.Contains(string(manual), "`"+name+"`") {
			t.Errorf("the rule %s is missing", name)
		}
	}
	_, example, _ := strings.Cut(string(manual), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	documented := &limits{}
	if err := documented.parse([]byte(example)); err != nil {
		t.Fatal(err)
	}
	if defaults := &Defaults(testPoll).limits; fmt.Sprint(*documented) != fmt.Sprint(*defaults) {
		t.Errorf("the manual has\n%+v, the defaults are\n%+v", *documented, *defaults)
	}
}
