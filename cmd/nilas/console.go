package main

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/schollz/progressbar/v3"

	"github.com/nilas-io/nilas"
)

// barDelay keeps the bar from flashing up in a short command.
const barDelay = 300 * time.Millisecond

// console shares stderr between the progress bar and messages. It is safe for concurrent use.
type console struct {
	w                io.Writer
	terminal, colour bool
	showFrom         time.Time

	mu    sync.Mutex
	bar   *progressbar.ProgressBar
	stage nilas.Progress // what the bar shows, with Done left out
}

func newConsole(p process) *console {
	terminal := p.stderrTerminal && p.getenv("TERM") != "dumb"
	return &console{w: p.stderr, terminal: terminal, colour: terminal && p.getenv("NO_COLOR") == "", showFrom: time.Now().Add(barDelay)}
}

func (c *console) progress(p nilas.Progress) {
	if !c.terminal || time.Now().Before(c.showFrom) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	done := p.Done
	if p.Done = 0; c.bar == nil || p != c.stage {
		c.clearLocked()
		c.stage, c.bar = p, c.newBar(p)
	}
	if p.Total > 0 {
		done = min(done, p.Total-1) // a full bar would end its line
	}
	_ = c.bar.Set64(done) // decoration is never worth failing for
}

func (c *console) newBar(p nilas.Progress) *progressbar.ProgressBar {
	total := p.Total
	if total <= 0 {
		total = -1
	}
	return progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(c.w),
		progressbar.OptionSetDescription(p.Stage),
		progressbar.OptionSetWidth(20),
		progressbar.OptionShowBytes(true),
		progressbar.OptionShowCount(),
		progressbar.OptionUseIECUnits(true),
		progressbar.OptionUseANSICodes(true),
		progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionThrottle(100*time.Millisecond),
	)
}

// clear takes the bar off the screen, until there is more progress.
func (c *console) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clearLocked()
}

func (c *console) clearLocked() {
	if c.bar != nil {
		fmt.Fprint(c.w, "\r\x1b[2K")
		c.bar = nil
	}
}

func (c *console) warn(message string) { c.say("warning", message) }

func (c *console) say(label, message string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clearLocked()
	if c.colour {
		label = "\x1b[1;" + map[string]string{"error": "31", "warning": "33"}[label] + "m" + label + "\x1b[0m"
	}
	fmt.Fprintf(c.w, "%s: %s\n", label, printable(message))
}

// printable spells out control characters, so that a name or value from the data cannot steer a terminal.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			fmt.Fprintf(&b, `\x%02x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
