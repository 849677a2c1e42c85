package gate

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"servescope/collector/run"
)

// limitKind is what a Condition's limit is set against.
type limitKind int

const (
	onValue      limitKind = iota // ttft_p50>500ms
	onDifference                  // ttft_p50>+20ms
	onChange                      // ttft_p50>+10%
)

// Condition is a reason to fail, such as ttft_p50>+10%.
type Condition struct {
	text   string
	metric run.Metric
	// above is true for > and >=.
	above, orEqual bool
	kind           limitKind
	// limit is in the Metric's unit, or a ratio for onChange.
	limit float64
}

var (
	conditionPattern = regexp.MustCompile(`^([^<>=!]+?) *([<>]) *(=?) *([+-]?) *((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?) *([a-zµ%][a-z/ ]*)?$`)
	commaInNumber    = regexp.MustCompile(`\d,\d`)
	typography       = strings.NewReplacer("−", "-", "–", "-", "≥", ">=", "≤", "<=", "μ", "µ")

	// unitScales has, for the unit of a Metric, what each unit of a limit is worth in it.
	unitScales = map[string]map[string]float64{
		"":           {"": 1},
		"ms":         {"": 1, "ms": 1, "us": 1e-3, "µs": 1e-3, "s": 1e3, "sec": 1e3, "min": 60e3},
		"%":          {"": 100, "%": 1, "pp": 1},
		"tokens":     {"": 1, "tokens": 1, "k": 1e3},
		"tokens/s":   {"": 1, "tokens/s": 1, "tok/s": 1, "/s": 1, "k": 1e3},
		"requests/s": {"": 1, "requests/s": 1, "req/s": 1, "/s": 1, "rps": 1},
	}
)

// ParseConditions reads Conditions that commas separate. Each is a figure, a comparison and a limit. A
// limit with a sign is a change from the baseline.
func ParseConditions(text string) (conditions []Condition, _ error) {
	if commaInNumber.MatchString(text) {
		return nil, errors.New("write numbers without commas, as in 1500 or 2.5")
	}
	for part := range strings.SplitSeq(text, ",") {
		c, err := parseCondition(part)
		if err != nil {
			return nil, err
		}
		conditions = append(conditions, c)
	}
	return conditions, nil
}

func parseCondition(text string) (Condition, error) {
	c := Condition{text: strings.Join(strings.Fields(text), " ")}
	parts := conditionPattern.FindStringSubmatch(typography.Replace(strings.ToLower(c.text)))
	if parts == nil {
		problem := "write a figure, one of > >= < <=, and a limit, as in 'ttft_p50>+10%', 'output_tokens_per_s<-5%' or 'e2e_p99>2.5s'"
		if _, named := findMetric(c.text); named {
			problem += ". Put it in quotes, or the shell takes > and < for itself"
		}
		return c, fmt.Errorf("%s.\n%s", problem, FigureList())
	}
	name, sign, unit := parts[1], parts[4], parts[6]
	var found bool
	if c.metric, found = findMetric(name); !found {
		return c, fmt.Errorf("there is no figure %q.\n%s", name, FigureList())
	}
	number, err := strconv.ParseFloat(sign+parts[5], 64)
	if err != nil {
		return c, fmt.Errorf("%s is out of range", parts[5])
	}
	c.above, c.orEqual = parts[2] == ">", parts[3] != ""
	return c, c.setLimit(number, sign != "", unit)
}

func (c *Condition) setLimit(number float64, signed bool, unit string) error {
	m := c.metric
	scale, fits := unitScales[m.Unit][unit]
	switch {
	case unit == "%" && !signed && m.Name == "errors":
		return fmt.Errorf("errors is a count. For a share of the requests, write 'error_rate>%g%%'", number)
	case unit == "%" && signed, unit == "%" && !fits && c.above && m.Better == run.Lower && number < 100:
		c.kind, c.limit = onChange, number/100
	case unit == "%" && !fits:
		return fmt.Errorf("give the change its sign, as in '%s'", exampleChange(m))
	case !fits && m.Unit == "":
		return fmt.Errorf("%s is a count, which has no unit %q", m.Name, unit)
	case !fits:
		return fmt.Errorf("%s is in %s, and not in %q", m.Name, m.Unit, unit)
	case signed:
		c.kind, c.limit = onDifference, number*scale
	default:
		c.kind, c.limit = onValue, number*scale
	}
	switch {
	case m.Unit == "%" && c.kind != onChange && math.Abs(c.limit) > 100:
		return fmt.Errorf("%s is a share: write it as 5%% or 0.05", m.Name)
	case m.Unit == "%" && unit == "" && math.Abs(number) == 1:
		return errors.New("write 1% or 100%")
	case c.kind == onChange && c.limit < -1:
		return errors.New("nothing can fall by more than 100%")
	}
	return nil
}

func exampleChange(m run.Metric) string {
	if m.Better == run.Higher {
		return m.Name + "<-5%"
	}
	return m.Name + ">+10%"
}

// isPast reports whether a value of the Condition's kind is past its limit.
func (c Condition) isPast(v float64) bool {
	// From 100 to 110 is exactly +10 %, whatever the last bits say.
	if math.Abs(v-c.limit) <= 1e-9*math.Abs(c.limit) {
		return c.orEqual
	}
	return v > c.limit == c.above
}

// liesWithin reports whether the bounds of two values leave room on both sides of the limit.
func (c Condition) liesWithin(base, next run.Interval) bool {
	switch c.kind {
	case onChange:
		return c.isPast(next.Low/base.High-1) != c.isPast(next.High/base.Low-1)
	case onDifference:
		return c.isPast(next.Low-base.High) != c.isPast(next.High-base.Low)
	}
	return c.isPast(next.Low) != c.isPast(next.High)
}

// synonyms are the words of the benchmark tools' own keys, such as median_ttft_ms.
var synonyms = strings.NewReplacer(
	"median", "p50", "avg", "mean", "e2el", "e2e", "e2e_latency", "e2e", "request_latency", "e2e", "time_to_first_token", "ttft",
	"output_throughput", "output_tokens_per_s", "input_throughput", "input_tokens_per_s", "request_throughput", "requests_per_s",
	"interactivity_tokens_per_s", "interactivity", "interactivity_p90", "interactivity",
)

// findMetric takes the words of a name in any order.
func findMetric(name string) (run.Metric, bool) {
	words := func(name string) []string {
		name = strings.NewReplacer(" ", "_", ".", "_", "-", "_").Replace(strings.ToLower(name))
		all := slices.DeleteFunc(strings.Split(synonyms.Replace(name), "_"), func(word string) bool { return word == "ms" || word == "" })
		slices.Sort(all)
		return all
	}
	for _, m := range run.Metrics() {
		if slices.Equal(words(m.Name), words(name)) {
			return m, true
		}
	}
	return run.Metric{}, false
}

// FigureList names every figure that a Condition can have, in lines for a terminal.
func FigureList() string {
	const width = 80
	list, line := "The figures are:", ""
	for _, m := range run.Metrics() {
		if len(line)+len(m.Name) > width || strings.HasSuffix(m.Name, "_mean") && m.Unit == "ms" || m.Unit != "ms" && strings.HasSuffix(line, "_p99") {
			list, line = list+"\n "+line, ""
		}
		line += " " + m.Name
	}
	return list + "\n " + line
}
