package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/html"
)

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 500}, Timeout: patience}

type response struct {
	status int
	header http.Header
	body   string
}

// get asks for a path. Headers are pairs of names and values.
func (c *console) get(path string, headers ...string) response {
	c.t.Helper()
	return c.send(http.MethodGet, path, headers...)
}

func (c *console) send(method, path string, headers ...string) response {
	c.t.Helper()
	reply, err := c.try(method, path, nil, headers...)
	if err != nil {
		c.t.Fatal(err)
	}
	return reply
}

// try is send with a body, for a console that may not answer.
func (c *console) try(method, path string, body io.Reader, headers ...string) (response, error) {
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, body)
	if err != nil {
		return response{}, err
	}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	reply, err := client.Do(request)
	if err != nil {
		return response{}, err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	return response{reply.StatusCode, reply.Header, string(text)}, err
}

// body returns the body of a path that must answer 200.
func (c *console) body(path string) string {
	c.t.Helper()
	reply := c.get(path)
	if reply.status != http.StatusOK {
		c.t.Fatalf("GET %s: %d %.500s", path, reply.status, parseHTML(reply.body).text())
	}
	return reply.body
}

func (c *console) decode(path string, v any) {
	c.t.Helper()
	if err := json.Unmarshal([]byte(c.body(path)), v); err != nil {
		c.t.Fatalf("GET %s: %v", path, err)
	}
}

func (c *console) page(path string) element {
	c.t.Helper()
	return parseHTML(c.body(path))
}

// waitForText returns once the text of a page or fragment has every phrase.
func (c *console) waitForText(path string, phrases ...string) {
	c.t.Helper()
	eventually(c.t, func() string { return lacking(c.page(path).text(), phrases...) })
}

// listedInstance is a row of /api/v1/instances.
type listedInstance struct {
	ID, State, Proxy string
	Badges           struct{ CPU, GPU, NIC string }
	Inflight         *float64
	CPUUsage         *float64 `json:"cpu_usage"`
	GPUUsage         *float64 `json:"gpu_usage"`
	GPUMemoryUsage   *float64 `json:"gpu_memory_usage"`
	Findings         []struct{ Rule, Severity, Summary string }
}

func (c *console) instances(query string) []listedInstance {
	c.t.Helper()
	var reply struct{ Instances []listedInstance }
	c.decode("/api/v1/instances?"+query, &reply)
	return reply.Instances
}

// ids returns the ids that a query lists, in its order.
func (c *console) ids(query string) (ids []string) {
	c.t.Helper()
	for _, in := range c.instances(query) {
		ids = append(ids, in.ID)
	}
	return ids
}

// waitForInstances returns once a query lists so many.
func (c *console) waitForInstances(query string, want int) []listedInstance {
	c.t.Helper()
	var got []listedInstance
	eventually(c.t, func() string {
		if got = c.instances(query); len(got) != want {
			return fmt.Sprintf("%q lists %d Instances, want %d", query, len(got), want)
		}
		return ""
	})
	return got
}

// point is Unix seconds, and a value or nil.
type point [2]*float64

func (c *console) history(query string) []point {
	c.t.Helper()
	var reply struct{ Points []point }
	c.decode("/api/v1/history?"+query, &reply)
	return reply.Points
}

// element is a part of a page. The zero value is a part that is not there, and has no text.
type element struct{ node *html.Node }

func parseHTML(text string) element {
	root, _ := html.Parse(strings.NewReader(text)) // only reading can fail
	return element{root}
}

// all returns the descendants that match one "tag", "#id" or ".class". "*" matches any.
func (e element) all(selector string) (found []element) {
	if e.node == nil {
		return nil
	}
	for node := range e.node.Descendants() {
		child := element{node}
		if node.Type == html.ElementNode && (selector == "*" || selector == node.Data || selector == "#"+child.attribute("id") ||
			selector[0] == '.' && slices.Contains(strings.Fields(child.attribute("class")), selector[1:])) {
			found = append(found, child)
		}
	}
	return found
}

func (e element) first(selector string) element {
	return append(e.all(selector), element{})[0]
}

func (e element) attribute(name string) string {
	if e.node == nil {
		return ""
	}
	for _, attribute := range e.node.Attr {
		if attribute.Key == name {
			return attribute.Val
		}
	}
	return ""
}

// text returns the words in the element, with one space between any two.
func (e element) text() string {
	if e.node == nil {
		return ""
	}
	var words []string
	for node := range e.node.Descendants() {
		if node.Type == html.TextNode {
			words = append(words, strings.Fields(node.Data)...)
		}
	}
	return strings.Join(words, " ")
}
