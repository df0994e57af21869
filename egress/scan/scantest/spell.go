package scantest

import (
	"math/rand/v2"
	"regexp/syntax"
	"strings"
)

// Spell returns random text that tree matches. It keeps to printable ASCII, and to letters and digits where nearly anything would do.
func Spell(r *rand.Rand, tree *syntax.Regexp) string {
	var text strings.Builder
	times := 1
	switch tree.Op {
	case syntax.OpLiteral:
		if tree.Flags&syntax.FoldCase != 0 {
			return strings.ToLower(string(tree.Rune))
		}
		return string(tree.Rune)
	case syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		var choices []byte
		for i := 0; i < len(tree.Rune); i += 2 {
			for b := max(tree.Rune[i], ' '); b <= min(tree.Rune[i+1], '~'); b++ {
				choices = append(choices, byte(b))
			}
		}
		if len(choices) > 80 || tree.Op != syntax.OpCharClass {
			choices = []byte("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789")
		} else if len(choices) == 0 {
			return "\n"
		}
		return string(choices[r.IntN(len(choices))])
	case syntax.OpWordBoundary:
		return " "
	case syntax.OpAlternate:
		return Spell(r, tree.Sub[r.IntN(len(tree.Sub))])
	case syntax.OpQuest, syntax.OpStar:
		times = r.IntN(2)
	case syntax.OpPlus:
		if tree.Sub[0].Op == syntax.OpCharClass {
			times = 12 + r.IntN(12)
		}
	case syntax.OpRepeat:
		switch times = tree.Min; {
		case tree.Max < 0:
			times += 16
		case times > 0:
			times += (min(tree.Max-tree.Min, 64)*(2+r.IntN(3)) + 3) / 4
		}
	}
	for range times {
		for _, sub := range tree.Sub {
			text.WriteString(Spell(r, sub))
		}
	}
	return text.String()
}
