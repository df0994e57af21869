package termguard

import (
	"bufio"
	"io"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

// shown is what reaches the screen when text comes in pieces of a size, with or without a keyboard.
func shown(text string, size int, interactive bool) string {
	var screen strings.Builder
	var w io.Writer = NewFilter(&screen)
	if interactive {
		w = NewSession(strings.NewReader(""), &screen)
	}
	for ; text != ""; text = text[min(size, len(text)):] {
		_, _ = io.WriteString(w, text[:min(size, len(text))])
	}
	return screen.String()
}

func TestWhatCouldReadOrTypeNeverPasses(t *testing.T) {
	for text, want := range map[string]string{
		"\x1b]52;c;?\a": "", "\x1b]52;c;aGk=\x1b\\": "", "\x1b]052;c;?\a": "", "\x1b]5\x002;c;?\a": "", // The clipboard.
		"\x1b]5522;type=read;Lg==\x1b\\": "", "\x1b[?5522h": "", "\x1b]5113;ac=send\x1b\\": "", "\x1b_Gt=f;L2E=\x1b\\": "", // kitty's protocols.
		"\x1bP@kitty-cmd{}\x1b\\": "", "\x1b]1337;Copy=:aGk=\a": "", "\x1b]1337;File=:aGk=\a": "", "\x1bP1000p\x1b\\": "",
		"\x1b[21t": "", "\x1b[20t": "", "\x1b[021;0t": "", "\x1b[4294967317t": "", "\x1b[18446744073709551637t": "", // The title's reports.
		"\x1bP$qm\x1b\\": "", "\x1bP+q6869\x1b\\": "", "\x1bP0;1|17/6869\x1b\\": "", "\x05": "", "\x1bZ": "",
		"\x1b]4;1;?\a": "", "\x1b]11;#686900\a": "", "\x1b]10;?;?\a": "", "\x1b]50;?\a": "", "\x1b]21;hi=?\x1b\\": "",
		"\x1b[?12345$p": "", "\x1b[1;1;1;1;1;1*y": "", "\x1b[5i": "", "\x1b[12l": "", "\x1b[?2l": "", "\x1b%@": "", "\x1b G": "",
		"\x1b]7;file:///a\a": "", "\x1b]9;hi\a": "", "\x1b]8;;file:///a\a": "", "\x1b]8;;ssh://a\a": "",
		"\x1bPtmux;\x1b\x1b]52;c;?\a\x1b\\": "", "\x1bP\x1b]52;c;?\a\x1b\\": "", "\x1bXa\x1b\\": "", "\x1b^a\x1b\\": "",
		"\x1b]2;a\x1b]52;c;?\a":  "\x1b]2;a\x1b\\",
		"\x1b]2;a\u009c\u009d\a": "\x1b]2;a\x1b\\",
		"\x1b[?25;5522h":         "\x1b[?25h",
		"\u009d52;c;?\u009c":     "52;c;?",
		"\x9b21t":                "\ufffd21t",
		"\xc0\x9b[21t":           "\ufffd\ufffd[21t",
		"\xe2\x1b[21t":           "\ufffd",
		"\x1b\x1b[21t[21t":       "[21t",
	} {
		for _, size := range []int{1, 2, 100} {
			for _, interactive := range []bool{false, true} {
				if got := shown("<"+text+">", size, interactive); got != "<"+want+">" {
					t.Errorf("%q in pieces of %d gives %q", text, size, got)
				}
			}
		}
	}
}

func TestDrawingPassesUnchanged(t *testing.T) {
	const text = "größe 日本 ✳ 👩‍💻\t\b\a\r\n\x1b[m\x1b[1;38;2;1;2;3m\x1b[4:3m\x1b[58:2::1:2:3m\x1b[;5H\x1b[2J\x1b[3A\x1b[1;24r\x1b7\x1b8\x1bM" +
		"\x1b(0q\x1b(B\x1b[?1049h\x1b[?25l\x1b[?2026h\x1b[5 q\x1b[22;0;0t\x1b]0;✳ a task\x1b\\\x1b]8;id=1;https://example.com/a?b\x1b\\a\x1b]8;;\x1b\\"
	for _, size := range []int{1, 3, len(text)} {
		if got := shown(text, size, false); got != text {
			t.Errorf("in pieces of %d: %q", size, got)
		}
	}
}

func TestOnlyASessionCanAskOrChangeTheInput(t *testing.T) {
	for _, text := range []string{
		"\x1b[c", "\x1b[>c", "\x1b[>q", "\x1b[6n", "\x1b[?u", "\x1b[?2026$p", "\x1b]11;?\x1b\\", "\x1b[18t",
		"\x1b[?1004h", "\x1b[?1000h", "\x1b[?2004h", "\x1b[>4;2m", "\x1b[>1u", "\x1b=",
	} {
		if alone, session := shown(text, 1, false), shown(text, 1, true); alone != "" || session != text {
			t.Errorf("%q gives %q with no keyboard, and %q with one", text, alone, session)
		}
	}
}

func TestNoiseLeavesOnlyWholeHarmlessSequences(t *testing.T) {
	parts := strings.Split("\x1b \x1b[ \x1b] \x1bP \x1b\\ \a \x18 \x05 \n ; : ? > $ 52 21 2 8 0 c t m p q h é ✳ \x9c \x9b \u009d \xe2 https://a", " ")
	harmless := regexp.MustCompile(`\x1b(\[[?>]?[\d;:]*(\$p|[cmhqt])|\][028];\PC*\x1b\\|[>c8])`)
	risky := regexp.MustCompile(`[\x1b\x05\x{80}-\x{9f}]`)
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		var text string
		for range 20 {
			text += parts[random.IntN(len(parts))]
		}
		got := shown(text, 1+random.IntN(9), true)
		if !utf8.ValidString(got) || risky.MatchString(harmless.ReplaceAllString(got, "")) || strings.Contains(got, "\x1b[21t") || got != shown(text, len(text), true) {
			t.Fatalf("%q gives %q", text, got)
		}
	}
}

func TestClosingLeavesNothingForTheShell(t *testing.T) {
	keyboard, typed := io.Pipe()
	drawn, screen := io.Pipe()
	defer typed.Close()
	s := NewSession(keyboard, screen)
	go func() { _, _ = io.WriteString(typed, "ls\r") }()
	if keys, err := bufio.NewReader(s).ReadString('\r'); keys != "ls\r" {
		t.Fatalf("the sandbox read %q: %v", keys, err)
	}

	const output = "\x1b[?1049h\x1b[?2004h\x1b[?1003h\x1b[?2004l\x1b[5n\x1b[6n"
	const want = output + "\x1b[?1049l\x1b[?1003l" + askStatus
	go func() {
		_, _ = io.WriteString(s, output)
		screen.CloseWithError(s.Close())
	}()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(drawn, got); string(got) != want {
		t.Fatalf("the screen got %q: %v", got, err)
	}
	for _, answer := range []string{statusAnswer, "\x1b[1;1R", statusAnswer} {
		if s.owed.Load() <= 0 {
			t.Errorf("the session did not wait for %q", answer)
		}
		_, _ = io.WriteString(typed, answer)
	}
	if rest, err := io.ReadAll(drawn); len(rest) > 0 || err != nil {
		t.Errorf("then it got %q: %v", rest, err)
	}
	if _, err := io.WriteString(s, "\x1b[6n"); err == nil {
		t.Error("a closed session still asks")
	}
}
