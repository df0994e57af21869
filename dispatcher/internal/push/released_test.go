package push

import (
	"testing"

	"cage.dev/cage/internal/goldentest"
)

func TestReleasedDocumentsOpenWhole(t *testing.T) {
	goldentest.OpensWhole[record](t, "pushes")
}
