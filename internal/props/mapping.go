package props

import (
	"encoding/json"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/errs"
)

// NameMapping returns a table's name mapping, or nil if it has none.
func NameMapping(p iceberg.Properties) (mapping iceberg.NameMapping, err error) {
	if text, ok := p[NameMappingKey]; ok {
		if err := json.Unmarshal([]byte(text), &mapping); err != nil {
			return nil, errs.Invalid("table property %s is not a name mapping: %w", NameMappingKey, err)
		}
	}
	return mapping, nil
}
