package instance

import (
	"testing"

	"cage.dev/cage/internal/goldentest"
)

func TestReleasedDocumentsOpenWhole(t *testing.T) {
	goldentest.OpensWhole[Record](t, "instance")
}
