// SPDX-License-Identifier: AGPL-3.0-only

package main

import (
	"archive/zip"
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/dispatcher/internal/gate"
	"cage.dev/cage/egress/scan"
	"cage.dev/cage/egress/scan/scantest"
)

// TestMain is the scanner itself when the client starts it, which shows in its
// environment. That saves linking TruffleHog a second time.
func TestMain(m *testing.M) {
	if env := os.Environ(); len(env) == 1 && strings.HasPrefix(env[0], "TMPDIR=") && len(os.Args) == 1 {
		main()
		return
	}
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type realGate struct{ *gate.Client }

// fill gives the same key for the same shape, in whatever order the cases run.
func fill(shape string) string {
	return scantest.Fill(rand.New(rand.NewPCG(1, uint64(crc32.ChecksumIEEE([]byte(shape))))), shape)
}

func (g realGate) scan(t *testing.T, text string, waivers ...string) []gate.Finding {
	t.Helper()
	found, err := g.Scan(t.Context(), scan.Options{Secrets: policy.Secrets{Waivers: waivers}}, "", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return found
}

// TestGate shares one running gate, since it takes seconds to start.
func TestGate(t *testing.T) {
	client := gate.New(gate.Options{Program: must(os.Executable()), TempDir: t.TempDir()})
	defer client.Close()
	for name, test := range map[string]func(*testing.T, realGate){
		"detectors": testDetectors, "own rules": testOwnRules, "noise": testNoise, "hiding places": testHidingPlaces,
		"encrypted key": testEncryptedKey, "waivers": testWaivers, "confinement": testConfinement,
	} {
		t.Run(name, func(t *testing.T) { test(t, realGate{client}) })
	}
}

func testDetectors(t *testing.T, g realGate) {
	claims := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"RS256"}`)) + "." + base64.RawURLEncoding.EncodeToString([]byte(`{"sub":"me","exp":99999999999}`))
	for shape, rule := range map[string]string{
		"postgres://app:<a20>@db.example.com:5432/app":                    "postgres",
		"mongodb+srv://app:Q<a20>@cluster0.example.net/app":               "mongodb",
		"amqps://app:<a20>@mq.acme.test":                                  "rabbitmq",
		"redis://default:<a20>@cache.example.com:6379":                    "redis",
		"jdbc:mysql://db.example.com/app?user=app&password=<a20>":         "jdbc",
		`"Server=db.example.com;User Id=sa;Password=<a20>;Database=app;"`: "sqlserver",
		"https://deploy:<a20>@example.com/path":                           "uri",
		"https://discord.com/api/webhooks/<d18>/<a68>":                    "discordwebhook",
		"MAILCHIMP=<h32>-us12":                                            "mailchimp",
		"cloudflare_token = <a40>":                                        "cloudflareapitoken",
		"twilio AC<h32> <h32>":                                            "twilio",
		"Bearer " + claims + ".<a342>":                                    "jwt",
		"duffel_live_<a43>":                                               "duffeltoken", // Behind a feature flag.
	} {
		found := g.scan(t, "first line\n"+fill(shape)+"\n")
		if len(found) != 1 || found[0].Rule != rulePrefix+rule || found[0].Line != 2 {
			t.Errorf("%s: got %+v, want %s on line 2", shape, found, rule)
		}
	}
}

func testOwnRules(t *testing.T, g realGate) {
	egress := must(scan.New(scan.Options{}))
	for _, key := range scantest.All(rand.New(rand.NewPCG(1, 1))) {
		want := egress.Bytes([]byte(key.Text))[0]
		if found := g.scan(t, "key = "+key.Text+"\n"); len(found) != 1 || found[0].Fingerprint != want.Fingerprint {
			t.Errorf("%s: got %+v, want only the egress's finding", key.Rule, found)
		}
	}
}

func testNoise(t *testing.T, g realGate) {
	for _, shape := range []string{
		"postgres://postgres:postgres@localhost:5432/app", "postgres://app:${DB_PASSWORD}@db/app", "https://user:password@example.com/path",
		"amqp://guest:guest@localhost:5672", "jdbc:postgresql://localhost:5432/app", "redis://localhost:6379",
		"https://acme.box.com/s/<h32>", "http://jane:p%40ssword@acme.com", "php-symfony-nexmo-notifier, php-symfony-cache",
		"https://github.com/cloudflare/circl/commit/<h40>", "uses: cloudflare/action@<h40>", "input := &CreateSMSSandboxPhoneNumberInput{ // box",
		"AKIA<A9>EXAMPLE <b30>EXAMPLEKEY", "ghp_" + strings.Repeat("x", 36), "GH_TOKEN=" + policy.ForgePlaceholder,
		"https://b.s3.amazonaws.com/o?X-Amz-Credential=AKIA<A16>%2F20260101%2Fus-east-1%2Fs3%2Faws4_request&X-Amz-Signature=<h64>",
	} {
		if found := g.scan(t, fill(shape)+"\n"); len(found) > 0 {
			t.Errorf("%s: got %+v", shape, found)
		}
	}
}

func zipped(header zip.FileHeader, text string) string {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	must(must(w.CreateHeader(&header)).Write([]byte(text)))
	must(0, w.Close())
	return out.String()
}

func testHidingPlaces(t *testing.T, g realGate) {
	secret := fill("postgres://app:<a20>@db.example.com:5432/app")
	want := g.scan(t, secret)
	for name, text := range map[string]string{
		"ignore comment": secret + " # trufflehog:ignore gitleaks:allow",
		"binary":         "\x7fELF\x00\xff" + secret + "\x00\xfe",
		"base64":         "data: " + base64.StdEncoding.EncodeToString([]byte(secret)),
		"UTF-16":         "\xff\xfe" + strings.Join(strings.Split(secret, ""), "\x00") + "\x00",
		"after İ":        strings.Repeat("İ", 2000) + " " + secret,      // It is longer in lower case.
		"after Kelvin":   strings.Repeat("\u212a", 2000) + " " + secret, // It is shorter.
		"in a .png":      zipped(zip.FileHeader{Name: "a.png", Method: zip.Deflate}, strings.Repeat("words ", 50)+secret),
	} {
		if found := g.scan(t, text); len(want) != 1 || len(found) != 1 || found[0].Fingerprint != want[0].Fingerprint {
			t.Errorf("%s: got %+v, want %+v", name, found, want)
		}
	}
}

func testEncryptedKey(t *testing.T, g realGate) {
	block := must(ssh.MarshalPrivateKeyWithPassphrase(ed25519.NewKeyFromSeed([]byte(fill("<a32>"))), "", []byte(fill("<a16>"))))
	if found := g.scan(t, string(pem.EncodeToMemory(block))); len(found) != 1 || found[0].Rule != "private-key" {
		t.Errorf("got %+v", found)
	}
	for _, d := range allDetectors() {
		if d.Type().String() == "PrivateKey" {
			t.Error("the detector that guesses passphrases is on")
		}
	}
}

func testWaivers(t *testing.T, g realGate) {
	for _, shape := range []string{"ghp_<a36>", "https://deploy:<a20>@example.com/path"} {
		old, changed := fill(shape), fill(" "+shape)
		if found := g.scan(t, "moved\n"+old+"\n"+changed, g.scan(t, old)[0].Fingerprint); len(found) != 1 || found[0].Line != 3 {
			t.Errorf("%s: got %+v, want the changed value alone", shape, found)
		}
	}
	// The first release knew this password only by TruffleHog.
	login := fill("https://deploy:<a20>@example.com")
	if found := g.scan(t, login+"/path", policy.Fingerprint("trufflehog.uri", []byte(login))); len(found) > 0 {
		t.Errorf("a stored waiver has lapsed: %+v", found)
	}
	encrypted := zipped(zip.FileHeader{Name: "a", Flags: 1}, "ciphertext")
	var unscannable *gate.UnscannableError
	if _, err := g.Scan(t.Context(), scan.Options{}, "", strings.NewReader(encrypted)); !errors.As(err, &unscannable) {
		t.Fatalf("an encrypted archive gave %v", err)
	}
	g.scan(t, encrypted, unscannable.Fingerprint)
}

// testConfinement compares the running gate with this process, which may itself be under a filter.
func testConfinement(t *testing.T, g realGate) {
	g.scan(t, "")
	field := func(status []byte, name string) int {
		_, rest, _ := strings.Cut(string(status), "\n"+name+":\t")
		value, _, _ := strings.Cut(rest, "\n")
		n, _ := strconv.Atoi(value) // A process that has ended counts as 0.
		return n
	}
	own, threads := field(must(os.ReadFile("/proc/self/status")), "Seccomp_filters"), 0
	for _, path := range must(filepath.Glob("/proc/[0-9]*/task/*/status")) {
		if status, err := os.ReadFile(path); err == nil && field(status, "PPid") == os.Getpid() {
			if threads++; field(status, "Seccomp_filters") != own+1 {
				t.Errorf("%s has no filter of its own", path)
			}
		}
	}
	if threads == 0 {
		t.Error("the scanner's process was not found")
	}
}

// A new release of TruffleHog may add flags.
func TestEveryDetectorFlagIsOn(t *testing.T) {
	dir := must(exec.Command("go", "list", "-f", "{{.Dir}}", "github.com/trufflesecurity/trufflehog/v3/pkg/feature").Output())
	flags := func(path string) (names []string) {
		ast.Inspect(must(parser.ParseFile(token.NewFileSet(), path, nil, 0)), func(n ast.Node) bool {
			if id, ok := n.(*ast.Ident); ok && strings.HasSuffix(id.Name, "Enabled") {
				names = append(names, id.Name)
			}
			return true
		})
		return slices.Sorted(slices.Values(names))
	}
	if ours, theirs := flags("features.go"), flags(filepath.Join(strings.TrimSpace(string(dir)), "feature.go")); len(ours) == 0 || !slices.Equal(ours, theirs) {
		t.Errorf("features.go sets %v, and TruffleHog has %v", ours, theirs)
	}
}

func BenchmarkSmallObject(b *testing.B) {
	client := gate.New(gate.Options{Program: must(os.Executable())})
	defer client.Close()
	const commit = "tree 0\nauthor A <a@example.com> 1 +0000\ncommitter A <a@example.com> 1 +0000\n\nFix the parser\n"
	must(client.Scan(b.Context(), scan.Options{}, "", strings.NewReader(commit)))
	for b.Loop() {
		must(client.Scan(b.Context(), scan.Options{}, "", strings.NewReader(commit)))
	}
}
