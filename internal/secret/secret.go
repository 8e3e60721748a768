// Package secret keeps credentials out of what Nilas prints: errors, logs, reports and pages.
//
// It recognises a secret by its place in a URL or by the name of its setting. A secret that stands in other text is
// hidden only if the caller passes it to Without.
package secret

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Hidden is printed in place of a secret.
const Hidden = "(hidden)"

// words are found in the names of settings, properties and URL parameters that hold a secret.
const words = `secret|token|passw(?:or)?d|passphrase|credential|authorization|signature|jaas|user[._-]info|connection[._-]?string|` +
	`(?:access|account|api|private|shared|cryption)[._-]?key|sse[._-]key|ssl\.key\.pem|keystore\.key`

// anyValue matches the value of a parameter: in quotes, in quotes that %q has escaped, in ODBC's braces, or bare.
const anyValue = `'(?:[^'\\]|\\.|'')*'|"(?:[^"\\]|\\.|"")*"|\\".*?\\"|\{(?:[^}]|\}\})*\}|["']?[^\s&;"']+(?:["']\w[^\s&;"']*)*`

var (
	secretName   = lazy(`(?i)` + words + `|^header\.|(^|[._-])pwd$`)
	secretHeader = lazy(`(?i)` + words + `|auth|key|cookie`)

	// userInfo matches "://user:password@". It runs to the last @, since people paste passwords unescaped. So it also hides
	// the start of "http://host:9000/a@b", which cannot be told from a user whose password is "9000/a".
	userInfo = lazy(`://[^\s/:\[]*:\S*@`)
	// bareToken matches "https://token@". Other schemes have a container or a user in that place.
	bareToken = lazy(`(https?://)[^\s/:@]+@`)
	// parameter matches a secret in a URL's query, in a connection string, or as "dotted.name=value".
	parameter = lazy(`(?i)([?&;](?:sig|pwd|[\w-]*(?:` + words + `)[\w-]*)=|` +
		`(?:^|[\s"'=])(?:\w*password *= *|[\w-]+\.[\w.-]*(?:` + words + `)[\w.-]*=))(?:` + anyValue + `)`)
)

// lazy compiles a pattern at its first use, so that it adds nothing to the start of a program.
func lazy(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// Text returns a message with the passwords of its URLs, and the values of its secret parameters, hidden.
func Text(text string) string {
	if strings.Contains(text, "@") {
		text = bareToken().ReplaceAllString(userInfo().ReplaceAllLiteralString(text, "://"+Hidden+"@"), "${1}"+Hidden+"@")
	}
	if strings.Contains(text, "=") {
		text = parameter().ReplaceAllString(text, "${1}"+Hidden)
	}
	return text
}

// Value returns the value of a property or setting as it may be shown.
func Value(name, value string) string {
	if secretName().MatchString(name) {
		return Hidden
	}
	return Text(value)
}

// Properties returns a copy of properties with the values as they may be shown.
func Properties(properties map[string]string) map[string]string {
	shown := maps.Clone(properties)
	for name, value := range shown {
		shown[name] = Value(name, value)
	}
	return shown
}

// InHeader reports whether an HTTP header of that name may carry a secret.
func InHeader(name string) bool { return secretHeader().MatchString(name) }

// Without returns a server's message with the given secrets hidden, in case it quotes them from the request.
func Without(text string, secrets []string) string {
	longestFirst := func(a, b string) int { return len(b) - len(a) }
	var pairs []string
	for _, s := range slices.SortedFunc(slices.Values(secrets), longestFirst) {
		if s != "" {
			pairs = append(pairs, s, Hidden)
		}
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// Error returns an error that matches all that err does, and whose message has been through Text. Nil stays nil.
func Error(err error) error {
	if err == nil {
		return nil
	}
	return hiding{err}
}

type hiding struct{ error }

func (h hiding) Error() string { return Text(h.error.Error()) }
func (h hiding) Unwrap() error { return h.error }
