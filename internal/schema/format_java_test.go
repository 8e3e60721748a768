package schema

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTinyNumbersNameDirectoriesAsInJava(t *testing.T) {
	for _, test := range []struct{ kind, value, want string }{
		{"float", "1e-45", "1.4E-45"},
		{"float", "1e-5", "1.0E-5"},
		{"double", "-5e-324", "-4.9E-324"},
		{"double", "2e7", "2.0E7"},
		{"decimal(38,10)", "-0.0000000129", "-1.29E-8"},
		{"decimal(38,10)", "0.0000000001", "1E-10"},
		{"decimal(38,10)", "0", "0E-10"},
		{"decimal(38,10)", "0.000001", "0.0000010000"},
		{"decimal(38,10)", "10.0000000001", "10.0000000001"},
		{"decimal(9,6)", "0", "0.000000"},
		{"decimal(9,0)", "0", "0"},
	} {
		sc, err := ParseSchema("v " + test.kind)
		require.NoError(t, err)
		spec, err := ParsePartitionBy("v", sc)
		require.NoError(t, err)
		v, err := ParseValue(sc.Field(0).Type, test.value, nil)
		require.NoError(t, err)
		assert.Equal(t, "v="+test.want, PartitionPath(spec, sc, Partition{v}))
	}
}
