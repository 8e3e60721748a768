package csv

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"

	"github.com/nilas-io/nilas/internal/errs"
	"github.com/nilas-io/nilas/internal/rows/source/literal"
)

// layout is a file's dialect, and what stands above its data. It implements format.Layout.
type layout struct {
	Dialect
	// written has one name for each column, as written. Without a header all are empty.
	written []string
	// names has a name for every column, and renamed has those names after the user's renaming. least is the number of
	// fields that a row must have.
	names, renamed []string
	least          int
	// titles is the number of rows above the header that are not blank.
	titles int
	// headerStart and dataStart are the offsets of the header and of the first row of data.
	headerStart, dataStart int
	// header is the text of the header. It is empty if a row with the same text could be data.
	header string
	chosen Choices
}

// repeats reports whether a record is the header again, as where files were concatenated.
func (l *layout) repeats(record []byte) bool {
	const mark = "\ufeff"
	extra := len(record) - len(l.header)
	return (extra == 0 || extra == len(mark) && string(record[:extra]) == mark) && l.header != "" && string(record[extra:]) == l.header
}

// sniffRows is how many rows are looked at, and so bounds the rows above a header.
const sniffRows = 64

// row is one of the first records of a file. filled counts its cells that are not blank.
type row struct {
	cells      []string
	filled     int
	start, end int
	err        error
}

func (r row) comment() bool { return strings.HasPrefix(r.cells[0], "#") }

// sniff finds the layout from the start of a file; whole says that head is all of it. It returns no
// layout and no error if it needs more. A layout without names means that the file has no rows. With an
// error, the layout's headerStart is where the fault is.
func sniff(head []byte, whole bool, c Choices) (*layout, error) {
	from := 0
	if len(head) > 5 && bytes.EqualFold(head[:4], []byte("sep=")) && (head[5] == '\r' || head[5] == '\n') { // Excel's hint
		if from = 6; c.Delimiter == 0 {
			c.Delimiter = head[4]
		}
	}
	candidates := []byte{c.Delimiter}
	if c.Delimiter == 0 {
		// Commas also occur in numbers and prose, so another delimiter that fits as well is likelier.
		candidates = []byte{c.Fallback, '\t', ';', ',', '|'}
	}
	var best guess
	for i, delimiter := range candidates {
		if i > 0 && bytes.IndexByte(head, delimiter) < 0 {
			continue
		}
		g := try(head[from:], whole, c.dialect(delimiter), c)
		if i == 0 || g.score > best.score || g.score == best.score && g.score > 0 && best.dialect.Delimiter == ',' && delimiter != '|' {
			best = g
		}
	}
	if len(best.rows) == 0 {
		if !whole {
			return nil, nil
		}
		return &layout{Dialect: best.dialect, dataStart: len(head), chosen: c}, nil
	}
	if d := best.refine(head[from:], c); d != best.dialect {
		if g := try(head[from:], whole, d, c); len(g.rows) > 0 {
			best = g
		}
	}
	header := best.rows[0]
	l := &layout{Dialect: best.dialect, written: header.cells, titles: best.titles, headerStart: from + header.start, dataStart: from + header.end}
	l.chosen = c
	if c.NoHeader {
		l.written, l.dataStart = make([]string, len(header.cells)), l.headerStart
	} else if header.err != nil {
		return l, header.err
	}
	if c.NoHeader || c.HeaderFirst {
		return l, nil
	}
	if header.filled > 1 { // A single name may well be a value too.
		l.header = strings.TrimRight(string(head[l.headerStart:l.dataStart]), "\r\n")
	}
	return l, doubtHeader(best.rows, whole)
}

// guess is a file's start as one dialect reads it.
type guess struct {
	dialect Dialect
	rows    []row // from the header on, without blank ones
	titles  int
	score   float64
}

func try(head []byte, whole bool, d Dialect, c Choices) guess {
	if !whole {
		head = head[:d.cut(head)]
	}
	var s Scanner
	var rows []row
	gap := 0 // rows above the first blank one
	widths := map[int]int{}
	for s.Reset(head, d); len(rows) < sniffRows && s.Next(); {
		if s.Blank() {
			if len(rows) > 0 && gap == 0 {
				gap = len(rows)
			}
			continue
		}
		r := row{start: s.Start, end: s.Pos(), err: s.Err}
		for _, f := range s.Fields {
			r.cells = append(r.cells, string(s.Text(f)))
			if len(literal.Trim(s.Text(f))) > 0 {
				r.filled++
			}
		}
		rows = append(rows, r)
		if !r.comment() {
			widths[len(r.cells)]++
		}
	}
	g := guess{dialect: d}
	if len(rows) == 0 {
		return g
	}
	width := len(rows[len(rows)-1].cells)
	for w, n := range widths {
		if width == 1 && w > 1 && n > 1 || w > 1 && (n > widths[width] || n == widths[width] && w > width) {
			width = w
		}
	}
	if !c.HeaderFirst && !c.NoHeader {
		g.titles = countTitles(rows, width, gap)
	}
	g.rows = rows[g.titles:]
	g.score = score(g.rows, width)
	return g
}

// score is 0 if the delimiter does not divide the rows, and highest if it divides them all alike.
func score(rows []row, width int) float64 {
	header, agree := len(rows[0].cells), 0
	for _, r := range rows {
		if r.err == nil && (len(r.cells) == header && header > 1 || len(r.cells) == width && header == 1) {
			agree++
		}
	}
	switch {
	case header > 1:
		return 1 + float64(agree)/float64(len(rows))
	case width > 2 && agree > 1 && agree == len(rows)-1:
		// A title that could not be told from a header: fail on the rows below, instead of reading one column.
		return 0.5
	}
	return 0
}

// countTitles returns how many rows stand above the header. Since a wrong guess would drop the real
// header, it takes two signs: that they look like titles, and that the next row looks like a header.
func countTitles(rows []row, width, gap int) int {
	n, plain := 0, true
	for ; n < len(rows); n++ {
		r := rows[n]
		lone := r.filled == 1 && strings.TrimSpace(r.cells[0]) != ""
		comment := r.comment() && (len(r.cells) != width || n > 0 && rows[n-1].comment())
		if !lone && !comment && (n >= gap || len(r.cells) >= width) {
			break
		}
		plain = plain && (comment || n < gap || lone && len(r.cells) > 2)
	}
	if n == 0 || n == len(rows) || width < 2 || len(rows[n].cells) < 2 {
		return 0
	}
	for _, cell := range rows[n].cells {
		if isValue(cell) && !isYear(cell) {
			return 0
		}
	}
	if !plain && !namesValues(rows[n], rows[n+1:]) {
		return 0
	}
	return n
}

func kindsOf(cell string) literal.Kinds { return literal.Classify([]byte(cell), &literal.Style{}) }

func isValue(cell string) bool {
	k := kindsOf(cell)
	return k.Numeric() || k.Temporal()
}

func isYear(cell string) bool {
	return len(cell) == 4 && cell >= "1800" && cell <= "2199" && kindsOf(cell) == literal.Integer
}

// kindsBelow unites the spellings in one column of rows.
func kindsBelow(rows []row, column int) (k literal.Kinds) {
	for _, r := range rows {
		if column < len(r.cells) && r.cells[column] != "" {
			k |= kindsOf(r.cells[column])
		}
	}
	return k
}

// namesValues reports whether some column has a word in header and only numbers or dates below.
func namesValues(header row, below []row) bool {
	for i, cell := range header.cells {
		if cell != "" && !isValue(cell) {
			if k := kindsBelow(below, i); k.Numeric() || k.Temporal() {
				return true
			}
		}
	}
	return false
}

// namesUnits reports whether a row has nothing but words that stand above numbers or dates.
func namesUnits(r row, below []row) bool {
	for i, cell := range r.cells {
		k := kindsBelow(below, i)
		code := strings.ContainsAny(cell, "0123456789") || literal.MayMeanNull([]byte(cell))
		if cell != "" && (code || kindsOf(cell) != literal.Text || !k.Numeric() && !k.Temporal()) {
			return false
		}
	}
	return len(r.cells) > 1 && r.filled > 0
}

// doubtHeader refuses a first row that is data, or the upper half of a header.
func doubtHeader(rows []row, whole bool) error {
	header := rows[0]
	if len(rows) < 2 {
		// No row below shows what a value looks like. Years are taken for names only while more rows may come.
		for _, cell := range header.cells {
			digits := strings.ContainsAny(cell, "0123456789") && !strings.ContainsFunc(cell, unicode.IsLetter)
			if (digits || isValue(cell)) && (whole || !isYear(cell) && cell != "0") {
				return looksLikeData(cell)
			}
		}
		return nil
	}
	if len(rows) > 3 && namesUnits(rows[1], rows[2:]) {
		return errs.New("the row below the header seems to give units: pass {InputOptions.NoHeader} and {InputOptions.SkipRows} with the number of " +
			"lines above the data, or {InputOptions.SkipRows} 0 if that row is data")
	}
	if namesValues(header, rows[1:]) {
		return nil
	}
	if header.filled < len(header.cells)-1 || header.filled == len(header.cells)-1 && header.cells[0] != "" {
		if rows[1].filled > header.filled && namesValues(rows[1], rows[2:]) {
			return errs.New("the header seems to take two rows: pass {InputOptions.SkipRows} with the number of lines above the column names")
		}
	}
	count := 0 // data frames number their columns from 0
	for i, cell := range header.cells {
		if cell == fmt.Sprint(count) {
			count++
			continue
		}
		if !isValue(cell) || isYear(cell) {
			continue
		}
		if k, below := kindsOf(cell), kindsBelow(rows[1:], i); k.Numeric() && below.Numeric() || k.Temporal() && below.Temporal() {
			return looksLikeData(cell)
		}
	}
	return nil
}

func looksLikeData(cell string) error {
	return errs.Errorf("the first row looks like data, not column names (it has %q): "+
		"pass {InputOptions.NoHeader}, or {InputOptions.SkipRows} 0 if it is the header", cell)
}

// refine looks at the header for spaces after delimiters and for single quotes.
func (g guess) refine(head []byte, c Choices) Dialect {
	d, header := g.dialect, g.rows[0]
	text := bytes.TrimRight(head[header.start:header.end], "\r\n")
	if d.Delimiter != '\t' && d.Delimiter != ' ' && d.Quote != ' ' && len(header.cells) > 1 {
		var s Scanner
		s.Reset(text, Dialect{Delimiter: d.Delimiter, Quote: d.Quote, Escape: d.Escape, Padded: true})
		d.Padded = s.Next()
		for i, f := range s.Fields {
			if f.Quoted {
				f.Start--
			}
			d.Padded = d.Padded && (i == 0 || text[f.Start-1] == ' ')
		}
		// Spaces around the names alone say nothing about the values.
		if len(g.rows) > 1 {
			for _, cell := range g.rows[1].cells[1:] {
				d.Padded = d.Padded && (cell == "" || cell[0] == ' ' || bytes.IndexByte(head[g.rows[1].start:g.rows[1].end], d.Quote) >= 0)
			}
		}
	}
	if c.guessesQuote() && !c.NoHeader && len(text) > 2 && text[0] == '\'' && text[len(text)-1] == '\'' {
		d.Quote = '\''
	}
	return d
}
