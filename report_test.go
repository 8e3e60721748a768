package nilas

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACallOnTheWholeTableReportsNoBranch(t *testing.T) {
	l := newLake(t, Options{})
	_, err := l.load(t.Context(), "id\n1\n", IngestOptions{})
	require.NoError(t, err)
	side, err := l.streamed().OnBranch("side", OnBranchOptions{Create: true})
	require.NoError(t, err)
	altered, err := side.Alter(t.Context(), AlterOptions{AddColumns: []string{"n long"}})
	require.NoError(t, err)
	expired, err := side.Expire(t.Context(), ExpireOptions{})
	require.NoError(t, err)
	orphans, err := side.Orphans(t.Context(), OrphansOptions{})
	require.NoError(t, err)
	assert.Equal(t, []string{"", "", ""}, []string{altered.Branch, expired.Branch, orphans.Branch})
}
