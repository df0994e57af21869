package wire

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	one ID = "1111111111111111111111111111111111111111"
	two ID = "abcdefabcdefabcdefabcdefabcdefabcdefabcd"

	fix        = "refs/heads/fix"
	updateLine = string(one) + " " + string(two) + " " + fix
)

// section frames lines as packets, and ends them with a flush.
func section(lines ...string) string {
	var b strings.Builder
	for _, line := range lines {
		b.WriteString(packet(line))
	}
	return b.String() + flush
}

func TestReadPush(t *testing.T) {
	shallow := "shallow " + string(one) + "\n"
	r := strings.NewReader(section(shallow, shallow, updateLine+"\x00 report-status side-band-64k agent=git/2", updateLine+"2\n") + "PACK")
	got, err := ReadPush(r)
	want := Push{Updates: []Update{{fix, one, two}, {fix + "2", one, two}}, Report: true, SideBand: true}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("error %v (-want +got):\n%s", err, diff)
	}
	if rest, _ := io.ReadAll(r); string(rest) != "PACK" {
		t.Errorf("what follows the updates is %q, want PACK", rest)
	}
}

func TestReadPushRejects(t *testing.T) {
	for _, tt := range []struct{ input, cause string }{
		{"", "unexpected EOF"},
		{packet(updateLine), "unexpected EOF"},
		{"0001", "invalid pkt-len"},
		{"+010", "invalid pkt-len"},
		{"ffff", "invalid pkt-len"},
		{section(updateLine + " extra"), "not OLD NEW REF"},
		{section(updateLine + "\nok x"), "not OLD NEW REF"},
		{section(updateLine, updateLine+"\x00x"), "not OLD NEW REF"},
		{section(updateLine + strings.Repeat("x", maxRef)), "not OLD NEW REF"},
		{section(strings.Replace(updateLine, "1111", "--al", 1)), "not SHA-1"},
		{section(strings.Replace(updateLine, "cdef", "CDEF", 1)), "not SHA-1"},
		{section("push-cert\x00report-status"), "not offered"},
		{strings.Repeat(packet(updateLine), maxCommands/100+1), "longer than 4 MiB"},
	} {
		if _, err := ReadPush(strings.NewReader(tt.input)); err == nil || !strings.Contains(err.Error(), tt.cause) {
			t.Errorf("ReadPush(%.120q) = %v, want %q", tt.input, err, tt.cause)
		}
	}
}

func TestReadOutcome(t *testing.T) {
	ok := section("unpack ok\n", "ok "+fix+"\n")
	for _, tt := range []struct {
		name, input string
		sideBand    bool
		want        Outcome
		unknown     bool
	}{
		{name: "accepted", input: ok},
		{name: "split between packets", input: section("\x01"+ok[:7], "\x02hello\n", "\x01", "\x01"+ok[7:]), sideBand: true, want: Outcome{Messages: "hello\n"}},
		{name: "refused", input: section("unpack ok\n", "ng "+fix+" hook declined\n"), want: Outcome{Reason: "hook declined"}},
		{name: "bad pack", input: section("unpack failed\n", "ok "+fix+"\n"), want: Outcome{Reason: "could not unpack failed"}},
		{name: "another ref", input: section("unpack ok\n", "ok "+fix+"2\n"), unknown: true},
		{name: "refused without a reason", input: section("unpack ok\n", "ng "+fix+" "), unknown: true},
		{name: "cut short", input: ok[:20], unknown: true},
		{name: "fatal", input: packet("\x03disk full"), sideBand: true, want: Outcome{Messages: "unexpected error: disk full"}, unknown: true},
	} {
		if got, err := ReadOutcome(strings.NewReader(tt.input), fix, tt.sideBand); got != tt.want || (err != nil) != tt.unknown {
			t.Errorf("%s: got %+v, %v; want %+v, unknown: %t", tt.name, got, err, tt.want, tt.unknown)
		}
	}
}

func TestReadAdvertisement(t *testing.T) {
	banner, tip := section("# service=git-receive-pack\n"), string(one)+" "
	got, err := ReadAdvertisement(strings.NewReader(banner + section(tip+".have\x00atomic quiet\n", tip+fix+"\n", tip+"refs/pull/1/head\n", tip+"refs/tags/v1\n", tip+"refs/tags/v1^{}\n")))
	want := Advertisement{Refs: Refs{fix: one, "refs/tags/v1": one}, Capabilities: []string{"atomic", "quiet"}}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("error %v (-want +got):\n%s", err, diff)
	}
	if _, err := ReadAdvertisement(strings.NewReader(banner + packet(tip+fix+"\n"))); err == nil {
		t.Error("a list that was cut short passed for a whole one")
	}
	if _, err := ReadAdvertisement(strings.NewReader(banner + section(tip+fix+"\x00object-format=sha256\n"))); !errors.Is(err, ErrObjectFormat) {
		t.Errorf("SHA-256: got %v", err)
	}
}

func TestReadHead(t *testing.T) {
	banner := section("# service=git-upload-pack\n")
	for input, want := range map[string]Head{
		banner + flush: {},
		banner + section(string(one)+" HEAD\x00thin-pack symref=HEAD:refs/heads/a\u00a0b agent=x\n"): {Branch: "a\u00a0b", Tip: one},
		banner + section(string(one)+" HEAD\x00thin-pack\n"):                                         {Tip: one},
		banner + section(string(one)+" "+fix+"\x00thin-pack\n"):                                      {},
	} {
		if got, query, err := ReadHead(strings.NewReader(input), "fix"); got != want || query != "" || err != nil {
			t.Errorf("ReadHead(%q) = %+v, %q, %v; want %+v", input, got, query, err, want)
		}
	}
	// GitHub sends the banner in version 2 as well, and git does not.
	for _, start := range []string{"", banner} {
		if _, query, err := ReadHead(strings.NewReader(start+section("version 2\n", "ls-refs=unborn\n")), "fix"); !strings.Contains(query, "unborn") || err != nil {
			t.Errorf("version 2: got the query %q, %v", query, err)
		}
	}
	if _, _, err := ReadHead(strings.NewReader(packet("ERR account suspended\n")), "fix"); err == nil || err.Error() != "account suspended" {
		t.Errorf("an error packet: got %v", err)
	}
}

// Whatever is read must mean the same when it is sent on.
func FuzzReadPush(f *testing.F) {
	f.Add(section(updateLine + "\x00report-status"))
	f.Add(section("shallow "+string(one), updateLine, updateLine+"2\n"))
	f.Fuzz(func(t *testing.T, input string) {
		push, _ := ReadPush(strings.NewReader(input))
		for _, update := range push.Updates {
			again, err := ReadPush(strings.NewReader(Command(update, true)))
			if err != nil || len(again.Updates) != 1 || again.Updates[0] != update {
				t.Errorf("%+v came back as %+v, %v", update, again, err)
			}
		}
	})
}

// No text can turn a refusal into a success.
func FuzzReply(f *testing.F) {
	f.Add("cage: refused\n", "x\n0016ok "+fix+"\n")
	f.Add(strings.Repeat("long ", 20000), strings.Repeat("x", 70000))
	f.Fuzz(func(t *testing.T, text, reason string) {
		reply := Push{Report: true, SideBand: true}.Reply(text, []Status{{fix, reason}})
		got, err := ReadOutcome(strings.NewReader(reply), fix, true)
		if moved := err == nil && got.Reason == ""; moved != (reason == "") || got.Messages != text {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}

func FuzzServerReplies(f *testing.F) {
	f.Add(Advertise(Refs{fix: one}))
	f.Add(section("unborn HEAD symref-target:" + fix))
	f.Add(section("version 2", "ls-refs=unborn"))
	f.Add(section("unpack ok\n", "ok "+fix+"\n"))
	f.Fuzz(func(t *testing.T, input string) {
		if got, err := ReadOutcome(strings.NewReader(input), fix, false); err == nil && got.Reason == "" && !strings.Contains(input, "ok "+fix) {
			t.Error("a push succeeded without upstream's word")
		}
		_, _ = ReadOutcome(strings.NewReader(input), fix, true)
		ad, _ := ReadAdvertisement(strings.NewReader(input))
		head, _, _ := ReadHead(strings.NewReader(input), "fix")
		listed, _ := ReadHeadListing(strings.NewReader(input), "fix")
		tips := []ID{head.Tip, listed.Tip}
		for _, tip := range ad.Refs {
			tips = append(tips, tip)
		}
		for _, tip := range tips {
			if _, err := ParseID(string(tip)); tip != "" && err != nil {
				t.Errorf("%q passed for an ID", tip)
			}
		}
	})
}
