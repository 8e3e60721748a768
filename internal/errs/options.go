package errs

import (
	"fmt"
	"regexp"
	"strings"
)

// Text is the constant part of a message. It names an option of the public API in braces, as in "name it with
// {InputOptions.Encoding}". A field that several structs have may stand alone, as in {Schema}. Words before the name
// are printed only by the command: {alter AlterOptions.Set} is "alter --set" there, and "AlterOptions.Set" in the
// library.
//
// The formats that this package takes are such text. Their arguments are not, so users' text stays as it is.
type Text string

var marker = regexp.MustCompile(`\{([^{}]+ )?([A-Z]\w+(?:\.\w+)?)\}`)

// flagFor is nil in every program but the command.
var flagFor func(option string) string

// UseFlags makes all messages of the process name flags instead of options. The command calls it from init.
func UseFlags(flag func(option string) string) { flagFor = flag }

// Spell returns the text with its options named as the program's user knows them.
func Spell(text Text) string {
	if !strings.Contains(string(text), "{") {
		return string(text)
	}
	return marker.ReplaceAllStringFunc(string(text), func(match string) string {
		parts := marker.FindStringSubmatch(match)
		if flagFor == nil {
			return parts[2]
		}
		return parts[1] + flagFor(parts[2])
	})
}

func (t Text) Error() string { return Spell(t) }

// New is errors.New for text that names options. The options are spelled only when the message is read, so the error
// can be a package-level variable that is set before UseFlags is called.
func New(text Text) error { return text }

// Errorf is fmt.Errorf for a format that names options.
func Errorf(format string, args ...any) error {
	if false {
		_ = fmt.Errorf(format, args...) // makes go vet check the calls
	}
	return fmt.Errorf(Spell(Text(format)), args...)
}

// Sprintf is fmt.Sprintf for a format that names options.
func Sprintf(format string, args ...any) string { return Errorf(format, args...).Error() }
