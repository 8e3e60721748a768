// Package htmlpage is the frame of Nilas's web pages. A page is one document without scripts, which loads nothing.
package htmlpage

import (
	_ "embed"
	"fmt"
	"html/template"
	"reflect"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/nilas-io/nilas/internal/display"
)

// Policy is the content security policy of every page.
const Policy = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"

//go:embed style.css
var style string

const frame = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="` + Policy + `">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{{template "title" .}}</title>
<style>{{style}}</style>
</head>
<body><main>{{template "body" .}}</main></body>
</html>
`

// New returns a page whose source defines the templates "title" and "body".
func New(source string) *template.Template {
	whole := func(n any) int64 { return reflect.ValueOf(n).Int() }
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"style":     func() template.CSS { return template.CSS(style) },
		"count":     func(n any, noun string) string { return display.Count(whole(n), noun) },
		"number":    func(n any) string { return humanize.Comma(whole(n)) },
		"brief":     brief,
		"size":      display.Size,
		"percent":   display.Percent,
		"partition": display.Partition,
		"text":      display.Harmless,
		"short":     short,
		"time":      func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
	}).Parse(frame + source))
}

// brief gives a count in about three characters, for a narrow column: 770, 6k, 25k, 1M.
func brief(n int) string {
	value, prefix := humanize.ComputeSI(float64(n))
	if value >= 999.5 { // It would round to 1000, which is 1 of the next prefix.
		value, prefix = humanize.ComputeSI(float64(n) * 1.001)
	}
	return fmt.Sprintf("%.0f%s", value, prefix)
}

// short keeps a value of any length from swelling a page.
func short(text string) string {
	const most = 100
	if runes := []rune(text); len(runes) > most {
		text = string(runes[:most]) + "…"
	}
	return display.Harmless(text)
}
