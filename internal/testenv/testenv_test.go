package testenv

import (
	"strings"
	"testing"
)

// Tests share engines, so one that left anything behind would slow or confuse the rest.
func TestWhatATestMadeIsRemoved(t *testing.T) {
	for _, e := range Engines(t) {
		var index, state string
		t.Run(e.Name, func(t *testing.T) {
			index, state = e.Index(t, "made"), StateIndex(t)
			e.Do(t, "PUT", "/"+index, nil)
			e.Do(t, "PUT", "/"+state, `{"settings":{"index.hidden":true}}`)
			if e.DataStreams {
				e.Do(t, "PUT", "/_index_template/"+index, `{"index_patterns":["`+index+`-stream"],"data_stream":{}}`)
				e.Do(t, "PUT", "/_data_stream/"+index+"-stream", nil)
			}
		})
		if left := string(e.Do(t, "GET", "/_alias?expand_wildcards=all", nil)); strings.Contains(left, index) || strings.Contains(left, state) {
			t.Errorf("%s still has %s or %s", e.Name, index, state)
		}
	}
}
