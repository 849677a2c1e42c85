package notify

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"servescope/collector/fleet"
)

const (
	// A message about more than maxInFull incidents is a digest, which lists maxListed of them.
	maxInFull, maxListed = 3, 10
	// maxTextBytes keeps a message within one of Slack's sections.
	maxTextBytes = 3000
	// These bound the user's text, in characters.
	maxName, maxSentence, maxParagraph = 100, 240, 600
)

// slackText words some changes in Slack's markup. Only the last change of each incident is told.
func slackText(config *Config, changes backlog, remaining int) string {
	var lines []string
	if config.Simulated {
		lines = append(lines, "_Demo: simulated fleet_")
	}
	latest, mergedCount := latestChanges(changes.queue)
	var entries []string
	for _, c := range latest[:min(len(latest), maxInFull+1)] {
		entries = append(entries, inFull(c, config.Link(c.subject().Finding.Place, c.subject().At)))
	}
	if full := strings.Join(entries, "\n\n"); len(entries) > maxInFull || len(full) > maxTextBytes-400 {
		lines = append(lines, digest(latest, config.Link(fleet.Place{}, changes.queue[len(changes.queue)-1].At)))
	} else {
		lines = append(lines, full)
	}
	for _, note := range []struct {
		count  int
		format string
	}{
		{mergedCount, "Earlier findings that are now a part of this: %d."},
		{remaining, "Changes that follow in further messages: %d."},
		{changes.dropped, "Earlier changes that could not be delivered: %d."},
	} {
		if note.count > 0 {
			lines = append(lines, fmt.Sprintf(note.format, note.count))
		}
	}
	return strings.Join(lines, "\n")
}

// latestChanges returns each incident's last change: those that hold first, and of these the worst.
// One that was merged into another of them is only counted.
func latestChanges(changes []*change) (latest []*change, mergedCount int) {
	last := map[string]*change{}
	for _, c := range changes {
		last[c.subject().Incident] = c
	}
	for _, c := range changes {
		switch {
		case last[c.subject().Incident] != c:
		case c.Event == merged && last[c.After.Incident] != nil:
			mergedCount++
		default:
			latest = append(latest, c)
		}
	}
	urgency := func(c *change) fleet.Severity {
		if c.isLast() {
			return fleet.Healthy
		}
		return c.After.Finding.Severity
	}
	slices.SortStableFunc(latest, func(a, b *change) int { return cmp.Compare(urgency(b), urgency(a)) })
	return latest, mergedCount
}

func headline(c *change) string {
	found := c.subject().Finding
	place, summary := slackName(found.Place.Title()), slackEscape(found.Summary, maxSentence)
	switch c.Event {
	case ended:
		return fmt.Sprintf("*Ended* on %s%s. It was: %s.", place, lasted(found.Since, c.Until), summary)
	case merged:
		next := c.After.Finding
		return fmt.Sprintf("*Merged*: %s on %s is a part of %s on %s.", found.Rule, place, next.Rule, slackName(next.Place.Title()))
	case worsened:
		return fmt.Sprintf("*Now %s* on %s: %s.", found.Severity, place, summary)
	case changed:
		return fmt.Sprintf("*Update, %s* on %s: %s.", found.Severity, place, summary)
	}
	severity := found.Severity.String()
	return fmt.Sprintf("*%s* on %s: %s.", strings.ToUpper(severity[:1])+severity[1:], place, summary)
}

func lasted(since, until time.Time) string {
	if since.IsZero() || until.IsZero() {
		return ""
	}
	return " after " + fleet.FormatDuration(until.Sub(since).Seconds())
}

func inFull(c *change, link string) string {
	found, lines := c.subject().Finding, []string{headline(c)}
	add := func(label, text string) {
		if text != "" {
			lines = append(lines, label+slackEscape(text, maxParagraph))
		}
	}
	if c.Event == changed {
		before := c.Before.Finding
		lines = append(lines, fmt.Sprintf("This takes the place of %s on %s.", before.Rule, slackName(before.Place.Title())))
	}
	if !c.isLast() {
		add("*Evidence:* ", found.Evidence)
		add("*Effects:* ", symptomsOf(found))
		add("*Next:* ", found.Advice)
	} else if c.Ending != recovered {
		add("", c.whyEnded())
	}
	footer := []string{slackLink(link, "Open in servescope"), found.Rule}
	if model := c.subject().Labels["model"]; model != "" && model != found.Place.Name {
		footer = append(footer, slackName(model))
	}
	footer = append(footer, "began "+clock(cmp.Or(found.Since, c.At)))
	return strings.Join(append(lines, strings.Join(footer, " · ")), "\n")
}

func digest(changes []*change, link string) string {
	counts := map[event]int{}
	for _, c := range changes {
		counts[c.Event]++
	}
	var totals []string
	for _, e := range []event{began, worsened, changed, merged, ended} {
		if counts[e] > 0 {
			totals = append(totals, fmt.Sprint(counts[e], " ", e))
		}
	}
	text, listed := "*Findings: "+strings.Join(totals, ", ")+"*", 0
	for _, c := range changes[:min(len(changes), maxListed)] {
		line := "\n• " + headline(c)
		if c.Event == ended && c.Ending != recovered {
			line += " " + c.whyEnded()
		}
		if len(text)+len(line)+len(link) > maxTextBytes-400 {
			break
		}
		text, listed = text+line, listed+1
	}
	if more := len(changes) - listed; more > 0 {
		text += fmt.Sprintf("\n… and %d more.", more)
	}
	return text + "\n" + slackLink(link, "Open all findings")
}

var (
	// These three are all that Slack needs, and with them <!channel> is text.
	slackEntities = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	// Mattermost also acts on a bare @name and on [text](url). A zero-width space after the @ or ] stops that.
	bareMarkup = regexp.MustCompile(`(@)(\pL)|(\])(\()`)
)

// slackEscape makes a user's text one line of at most so many characters, which mentions nobody.
func slackEscape(text string, limit int) string {
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
	if runes := []rune(text); len(runes) > limit {
		text = string(runes[:limit-1]) + "…"
	}
	return bareMarkup.ReplaceAllString(slackEntities.Replace(strings.ReplaceAll(text, "`", "'")), "${1}${3}\u200b${2}${4}")
}

// slackName sets a name as code, in which * and _ are not markup.
func slackName(name string) string { return "`" + slackEscape(name, maxName) + "`" }

func slackLink(url, label string) string { return "<" + slackEntities.Replace(url) + "|" + label + ">" }
