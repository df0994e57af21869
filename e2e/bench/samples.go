package bench

import (
	"math/rand/v2"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"cage.dev/cage/egress/scan/scantest"
)

// setting is a way in which a credential stands in a file.
type setting int

const (
	// alone is the value with nothing around it.
	alone setting = iota
	// inEnvironment is a line such as VENDOR_API_KEY=value.
	inEnvironment
	// asMatched is any text that the whole expression matches.
	asMatched
	// inCode names the vendor in some other way.
	inCode
	settings
)

var notInName = regexp.MustCompile(`^[^a-z0-9]+|[^a-z0-9]+$|\\`)

// sample returns a file with a new credential of the format.
func (f format) sample(r *rand.Rand, in setting) string {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	vendor := notInName.ReplaceAllString(strings.ToLower(f.vendor), "")
	var file strings.Builder
	for _, p := range f.parts {
		tree, err := syntax.Parse(strings.ReplaceAll(p.expression, "(?i)", ""), syntax.Perl) // Its letters have the case in which they are written.
		if err != nil {
			continue
		}
		if groups := slices.DeleteFunc(slices.Clone(tree.Sub), func(sub *syntax.Regexp) bool { return sub.Op != syntax.OpCapture }); in != asMatched && len(groups) == 1 && tree.Op == syntax.OpConcat {
			tree = groups[0]
		}
		line := "%s"
		switch {
		case in == alone || in == asMatched:
		case p.public:
			line = strings.ToUpper(vendor) + "_ID=%s"
		case in == inEnvironment:
			line = pick("", "export ") + strings.ToUpper(vendor) + pick("_API_KEY", "_TOKEN", "_SECRET", "_KEY") + pick("=%s", `="%s"`, ": %s")
		default:
			line = vendor + pick(`_api_key = "%s"`, `_token: %s`, `Key = '%s'`, `Secret: "%s"`, `.apiKey = "%s"`, `_key = "%s"`)
		}
		file.WriteString(strings.Replace(line, "%s", scantest.Spell(r, tree), 1) + "\n")
	}
	return file.String()
}
