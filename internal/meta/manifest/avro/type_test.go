package avro

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNamedTypesCannotMultiplyWithoutLimit(t *testing.T) {
	doubled := func(levels int) string {
		schema := `{"type":"record","name":"r0","fields":[]}`
		for i := range levels {
			schema = fmt.Sprintf(`{"type":"record","name":"r%d","fields":[{"name":"a","type":%s},{"name":"b","type":["r%d"]}]}`, i+1, schema, i)
		}
		return schema
	}
	_, err := Parse(doubled(4))
	require.NoError(t, err)
	_, err = Parse(doubled(60))
	require.EqualError(t, err, "its schema repeats named types too often")
}
