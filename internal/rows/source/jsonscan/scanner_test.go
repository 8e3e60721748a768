package jsonscan

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

// walk returns the records of a file that comes in the given runs, or false if one is broken.
func walk(f Framing, runs ...[]byte) (all []string, ok bool) {
	var r Records
	for i, run := range runs {
		for r.Walk(run, f, i == 0, i == len(runs)-1); r.Next(); {
			r.Value()
			if all = append(all, string(r.End())); r.Err != nil {
				return nil, false
			}
		}
		if r.Err != nil {
			return nil, false
		}
	}
	return all, true
}

// FuzzScanner holds the scanner to encoding/json, and Cut to the scanner.
func FuzzScanner(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,-0.5e+3,true,null,{}],"b":"\u00e9\ud83d\ude00\n"}`, `[{"a":"],\\"},{"b":[{},{}]} , {}]`, "{\n\"a\":1\n}{\"b\":\"}\"}", "{}\r\n{}\n",
		`"a\/b"`, `01`, `[{},]`, `[{}],{}`, `{"a":1,}`, `[{}] [{},{}]`,
	} {
		f.Add([]byte(seed), uint(len(seed)-2))
	}
	f.Fuzz(func(t *testing.T, text []byte, length uint) {
		var s Scanner
		s.Reset(text, 0)
		s.Value()
		valid := s.AtEnd() && s.Err == nil
		// We take NaN and Infinity, and refuse lone surrogates and great depth.
		ours := s.Err != nil && !strings.HasPrefix(s.Err.Error(), "invalid JSON") || bytes.Contains(text, []byte("NaN")) || bytes.Contains(text, []byte("Infinity"))
		if !ours {
			require.Equal(t, json.Valid(text), valid)
		}
		var want string
		if s.Reset(text, 0); valid && s.Peek() == '"' && utf8.Valid(text) {
			require.NoError(t, json.Unmarshal(text, &want))
			require.Equal(t, want, string(s.String()))
		}

		framing := Detect(text, true)
		if cut := framing.Cut(text[:length%uint(len(text)+1)], true); cut > 0 {
			whole, wholeOK := walk(framing, text)
			parts, partsOK := walk(framing, text[:cut], text[cut:])
			require.Equal(t, wholeOK, partsOK)
			require.Equal(t, whole, parts)
		}
	})
}

func TestRememberedEnvelopesChangeNoResult(t *testing.T) {
	const plain, quoted = `{"schema":{"a":[1]},"payload":`, `{"payload":"{\"schema\":{\"\u00e9\":1},\"payload\":`
	remembering := Scanner{Envelopes: true}
	for _, text := range []string{
		plain + `1}`, plain + `{"schema":{"a":[1]}}}`, plain + `}`, `{"schema":{"a":[1]}x}`, `{"schema":{"a":[1,]}}`, `{"schema":{"a":[1,]}}`,
		quoted + `1}"}`, quoted + `\"\u00e9\n\"}"}`, quoted + `"}`, quoted + `\x"}`, quoted + `\ud800"}`, quoted + `\`, quoted,
	} {
		var fresh Scanner
		fresh.Reset([]byte(text), 0)
		remembering.Reset([]byte(text), 0)
		require.Equal(t, fresh.Value(), remembering.Value(), text)
		require.Equal(t, fresh.Err, remembering.Err, text)
		if start := len(`{"payload":`); strings.HasPrefix(text, quoted) {
			valid := fresh.Err == nil
			fresh.Reset([]byte(text), start)
			remembering.Reset([]byte(text), start)
			if want := string(fresh.String()); valid {
				require.Equal(t, want, string(remembering.AppendQuoted(nil)))
			}
			require.Equal(t, valid, fresh.Err == nil, text)
		}
	}
}
