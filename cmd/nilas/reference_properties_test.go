package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/nilas-io/nilas/internal/props"
)

const propertiesIntro = `# Table properties

'make docs' generates this page from 'internal/props/sections.go'.

'--set K=V' sets a table property, 'alter --unset K' removes one, and 'inspect' shows them. Iceberg's own properties keep
Java's meanings and, unless noted, its defaults. Write sizes as plain bytes, which other engines expect.

Nilas refuses a wrong value, an unknown 'nilas.*' key and a near miss of a known key. It stores any other key as it is.
A wrong value that another engine has set is an error when Nilas needs it, and a misspelt key on a table gives a warning.
`

func propertiesPage() string {
	var b strings.Builder
	b.WriteString(backticks(propertiesIntro))
	for _, section := range props.Sections {
		writeHeading(&b, section.Title, section.Intro)
		b.WriteString("\n| Property | Default | Meaning |\n|---|---|---|\n")
		for _, s := range section.Settings {
			if strings.HasSuffix(s.Key, ".") {
				s.Key += "NAME"
			}
			fmt.Fprintf(&b, "| `%s` | %s | %s |\n", s.Key, shownDefault(s), s.Meaning)
		}
	}
	return b.String()
}

// shownDefault adds a readable unit to a large size or time.
func shownDefault(s props.Setting) string {
	switch n, _ := strconv.ParseInt(s.Default, 10, 64); {
	case s.Default == "":
		return "unset"
	case strings.HasSuffix(s.Key, "-ms") && n >= 1000:
		return fmt.Sprintf("`%d` (%s)", n, strings.TrimSpace(humanize.RelTime(time.UnixMilli(0), time.UnixMilli(n), "", "")))
	case n >= 1<<20:
		return fmt.Sprintf("`%d` (%d MiB)", n, n>>20)
	}
	return "`" + s.Default + "`"
}
