package debezium

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nilas-io/nilas/internal/rows/source/jsonscan"
	"github.com/nilas-io/nilas/internal/schema"
)

func validJSON(text []byte) bool {
	var s jsonscan.Scanner
	s.Reset(text, 0)
	s.Value()
	return s.Err == nil && s.AtEnd()
}

func FuzzAnyJSONGivesRowsOfJSONOrAFault(f *testing.F) {
	f.Add(`{"op":"u","before":{"id":1},"after":{"id":2,"d":"MDk=","t":1704067200000,"l":[1,null],"m":{"a\"":"AQ=="},"s":{"x":{"scale":1,"value":"AIA="}}},"source":{"lsn":1}}`)
	f.Add(`{"offset":1,"key":"{\"id\":1}","payload":"{\"op\":\"d\",\"before\":null}"}`)
	f.Add(`{"schema":{"type":"struct","fields":[{"field":"after","type":"struct","fields":[{"field":"l","type":"array","items":{"type":"int32","name":"io.debezium.time.Date"}},` +
		`{"field":"d","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"-1"}}]}]},"payload":{"op":"c","after":{"l":[],"d":"AA=="}}}`)
	f.Add(`{"headers":["__debezium.oldkey","{\"id\":1}"],"payload":{"op":"c","after":{"id":2,"l":["__debezium_unavailable_value"]},"source":{"sequence":"[null,\"7\"]"}}}`)
	f.Add(`{"payload":{"op":"c","after":{"id":2},"source":{"lsn":1,}}}`)
	f.Add(`{"op":"t"} x`)
	sc, err := schema.ParseSchema("id long, d decimal(9,2), t timestamp, l list<date>, m map<string, binary>, s struct<x string>, __source_lsn long, __op string")
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, event string) {
		d, err := NewDecoder(nil, nil)
		require.NoError(t, err)
		d.Table = Table{Key: []string{"id"}, Sequence: "__source_lsn"}
		d.Bind(WithTracks(sc.Fields()))
		if _, row, _ := d.Sample([]byte(event)); row != nil {
			require.True(t, validJSON(row), "%s", row)
		}
		rows, fault := d.Rows([]byte(event))
		if strings.HasPrefix(event, "{") && !validJSON([]byte(event)) {
			require.NotNil(t, fault)
		}
		for _, row := range rows {
			require.True(t, validJSON(row), "%s", row)
		}
	})
}
