package gateway

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"cage.dev/cage/dispatcher/internal/gateway/rule"
)

// MaxTarget bounds a request's path and query together.
const MaxTarget = 4096

// AnyOf compiles whole-path patterns, in which N stands for a number.
func AnyOf(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile("^(" + strings.ReplaceAll(strings.Join(patterns, "|"), "N", "[0-9]+") + ")$")
}

// Path is a REST route in canonical form.
type Path struct {
	Whole string
	// Repo is the "owner/name" of a route under /repos, and Rest is what follows that.
	Repo, Rest string
}

// ReadPath escapes each segment in one way. An escaped slash is kept, as in a tag's name, but nothing that a server might resolve upwards.
func ReadPath(escaped string) (Path, error) {
	if len(escaped) > MaxTarget {
		return Path{}, rule.RefuseTooLarge(fmt.Sprintf("its path is longer than %d bytes", MaxTarget))
	}
	if escaped == "" || escaped == "/" {
		return Path{Whole: "/"}, nil
	}
	segments := strings.Split(strings.TrimSuffix(strings.TrimPrefix(escaped, "/"), "/"), "/")
	for i, segment := range segments {
		decoded, err := url.PathUnescape(segment)
		if err != nil || slices.ContainsFunc(strings.Split(decoded, "/"), ambiguous) {
			return Path{}, rule.RefuseMalformed("its path has an empty or dot segment, a backslash, a control character or a double escape")
		}
		segments[i] = url.PathEscape(decoded)
	}
	p := Path{Whole: "/" + strings.Join(segments, "/")}
	if len(segments) >= 3 && segments[0] == "repos" {
		p.Repo = segments[1] + "/" + segments[2]
		p.Rest = p.Whole[len("/repos/"+p.Repo):]
	}
	return p, nil
}

func ambiguous(segment string) bool {
	name, _, _ := strings.Cut(segment, ";") // Some servers read "..;x" as "..".
	return name == "" || name == "." || name == ".." ||
		strings.ContainsFunc(segment, func(r rune) bool { return r == '\\' || r == '%' || unicode.IsControl(r) })
}

// ReadQuery parses a request's query, and refuses what would change the request's meaning.
func ReadQuery(u *url.URL) (url.Values, error) {
	if len(u.EscapedPath())+len(u.RawQuery) > MaxTarget {
		return nil, rule.RefuseTooLarge(fmt.Sprintf("its path and query are longer than %d bytes", MaxTarget))
	}
	query, err := url.ParseQuery(u.RawQuery)
	switch {
	case err != nil:
		return nil, rule.RefuseMalformed("its query string does not parse")
	case query.Has("_method") || query.Has("callback") || query.Has("sudo"): // They change the method, the answer's type, and the user.
		return nil, rule.RefuseUnlisted("the query parameters _method, callback and sudo")
	}
	return query, nil
}

// WithQuery joins a route and a query, which may be empty.
func WithQuery(route string, query url.Values) string {
	return strings.TrimSuffix(route+"?"+query.Encode(), "?")
}
