package vm

import (
	"testing"

	"cage.dev/cage/internal/goldentest"
)

func TestReleasedDocumentsOpenWhole(t *testing.T) {
	goldentest.OpensWhole[state](t, "vm")
}
