package write

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAHabitHoldsForLikeChunksAndIsTriedAgain(t *testing.T) {
	o := &Options{PageRows: 20_000, Habits: new(Habits)}
	key := o.habitOf(0, 1000)
	o.Habits.noteDistinct(key)
	first := o.Habits.effort(key, plainPage)
	for _, other := range []habitKey{o.habitOf(1, 1000), o.habitOf(0, 10), o.habitOf(0, 20_000)} {
		assert.True(t, o.Habits.triesDictionary(other))
		assert.NotSame(t, first, o.Habits.effort(other, plainPage))
	}
	assert.NotSame(t, first, o.Habits.effort(key, indexPage))
	for range habitChunks {
		assert.False(t, o.Habits.triesDictionary(key))
		assert.Same(t, first, o.Habits.effort(key, plainPage))
	}
	assert.True(t, o.Habits.triesDictionary(key))
	assert.NotSame(t, first, o.Habits.effort(key, plainPage))

	var none *Habits
	none.noteDistinct(key)
	assert.True(t, none.triesDictionary(key))
}
