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
)

// Hidden is printed in place of a secret.
const Hidden = "(hidden)"

// words are found in the names of settings, properties and URL parameters that hold a secret.
const words = `secret|token|passw(?:or)?d|passphrase|credential|authorization|signature|jaas|user[._-]info|connection[._-]?string|` +
	`(?:access|account|api|private|shared|cryption)[._-]?key|sse[._-]key|ssl\.key\.pem|keystore\.key`

var (
	secretName   = regexp.MustCompile(`(?i)` + words + `|^header\.|(^|[._-])pwd$`)
	secretHeader = regexp.MustCompile(`(?i)` + words + `|auth|key|cookie`)

	// userInfo matches "scheme://user:password@". It runs to the last @, since people paste passwords unescaped.
	userInfo = regexp.MustCompile(`(://)([^\s/:@\[]*:\S*)@`)
	// hostAndPort matches what userInfo finds in "http://host:9000/a@b", which has no password.
	hostAndPort = regexp.MustCompile(`^[^:]+:\d{1,5}[/?"']`)
	// bareToken matches "https://token@". Other schemes have a container or a user in that place.
	bareToken = regexp.MustCompile(`(https?://)[^\s/:@]+@`)
	// parameter matches a secret in a URL's query, in a connection string, or as "dotted.name=value".
	parameter = regexp.MustCompile(`(?i)((?:[?&;](?:sig|pwd|[\w-]*(?:` + words + `)[\w-]*)|` +
		`(?:^|[\s"'=])(?:password|[\w-]+\.[\w.-]*(?:` + words + `)[\w.-]*))=)[^\s&;"']+`)
)

// Text returns a message with the passwords of its URLs, and the values of its secret parameters, hidden.
func Text(text string) string {
	text = userInfo.ReplaceAllStringFunc(text, func(match string) string {
		if hostAndPort.MatchString(match[len("://"):]) {
			return match
		}
		return "://" + Hidden + "@"
	})
	return parameter.ReplaceAllString(bareToken.ReplaceAllString(text, "${1}"+Hidden+"@"), "${1}"+Hidden)
}

// Value returns the value of a property or setting as it may be shown.
func Value(name, value string) string {
	if secretName.MatchString(name) {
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
func InHeader(name string) bool { return secretHeader.MatchString(name) }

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
