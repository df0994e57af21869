package project

import (
	"testing"

	"cage.dev/cage/internal/goldentest"
)

func TestReleasedDocumentsOpenWhole(t *testing.T) {
	goldentest.OpensWhole[Accepted](t, "accepted")
}
