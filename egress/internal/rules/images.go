package rules

import (
	"slices"

	"cage.dev/cage/api/policy"
)

// changesImages reports whether some registry could take r for an upload, or for a change of a tag.
func changesImages(r Request) bool {
	segments, _ := looseSegments(r.Path)
	return !r.reads() && slices.Contains(segments, "v2") && (slices.Contains(segments, "blobs") || slices.Contains(segments, "manifests"))
}

// AsksForToken reports whether r may ask a registry for the short-lived token that a pull carries.
func AsksForToken(p *policy.Egress, r Request) bool {
	if !p.Engine {
		return false
	}
	segments, climbs := looseSegments(r.Path)
	return climbs || len(segments) > 0 && slices.Contains([]string{"token", "auth"}, segments[len(segments)-1])
}
