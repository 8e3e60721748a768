package schema

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestACRSHasOneCodeUnderAllItsNames(t *testing.T) {
	for name, code := range map[string]int{
		"EPSG:3857": 3857, "srid:3857": 3857, `{"id":{"authority":"EPSG","code":3857}}`: 3857,
		"OGC:CRS84": 4326, `{"id":{"authority":"OGC","code":"CRS84"}}`: 4326,
		"": 0, "srid:0": 0, "ESRI:102100": 0, "projjson:key": 0, `{"name":"local"}`: 0,
	} {
		assert.Equal(t, code, epsgCode(name), name)
	}
	assert.Equal(t, 3857, epsgCode(map[string]any{"id": map[string]any{"authority": "EPSG", "code": 3857.0}}))
}
