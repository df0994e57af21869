package runner

import (
	"testing"

	"cage.dev/cage/internal/goldentest"
)

func TestReleasedDocumentsOpenWhole(t *testing.T) {
	goldentest.OpensWhole[setupResult](t, "setup-result")
}
