package rules

import (
	"slices"
	"strings"
)

// changesImages reports whether some registry could take r for an upload, or for a change of a tag.
func changesImages(r Request) bool {
	segments, _ := looseSegments(r.Path)
	return !r.reads() && slices.Contains(segments, "v2") && (slices.Contains(segments, "blobs") || slices.Contains(segments, "manifests"))
}

// AsksForToken reports whether r may ask a registry for the short-lived token that a pull carries.
// Each registry picks its own path for that, but a client names the repository in the same way for all.
func AsksForToken(r Request) bool {
	segments, climbs := looseSegments(r.Path)
	path := strings.Join(segments, "/")
	return climbs || strings.HasSuffix(path, "token") || strings.HasSuffix(path, "auth") || strings.Contains(unescape(r.Query), "scope=repository:")
}
