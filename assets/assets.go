// Package assets holds the stylesheet and scripts. Each is named after its content, so that a
// browser can keep it for good.
package assets

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"

	"servescope/views/chart"
)

//go:embed css js theme.js icon.svg third_party/*.js
var files embed.FS

// Asset is one file as it is served.
type Asset struct {
	Path, ContentType string
	Body              []byte
}

// The assets. ThemeScript blocks the first paint, and Script is deferred.
var (
	Stylesheet  = bundle("css", "text/css; charset=utf-8", chart.Stylesheet, "css/*.css")
	Script      = bundle("js", "text/javascript; charset=utf-8", chart.Script, "third_party/*.js", "js/*.js")
	ThemeScript = bundle("js", "text/javascript; charset=utf-8", "", "theme.js")
	Icon        = bundle("svg", "image/svg+xml", "", "icon.svg")

	All = []Asset{Stylesheet, Script, ThemeScript, Icon}
)

// bundle joins the files that match each pattern, in name order, and then extra.
func bundle(extension, contentType, extra string, patterns ...string) Asset {
	var body []byte
	for _, pattern := range patterns {
		for _, name := range must(fs.Glob(files, pattern)) {
			body = append(append(body, must(files.ReadFile(name))...), '\n')
		}
	}
	body = append(body, extra...)
	sum := sha256.Sum256(body)
	return Asset{Path: fmt.Sprintf("/assets/%x.%s", sum[:6], extension), ContentType: contentType, Body: body}
}

// must is for reads of embedded files, which cannot fail once the program has compiled.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
