package source

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestBzip2IsKnownAtEveryLevel(t *testing.T) {
	for _, head := range []string{"BZh11AY&SY", "BZh51AY&SY", "BZh91AY&SY"} {
		_, err := formats{}.byMagic([]byte(head))
		assert.ErrorContains(t, err, "compressed with bzip2")
	}
}
