package noise

import (
	"encoding/base64"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"cage.dev/cage/egress/scan"
	"cage.dev/cage/egress/scan/scantest"
)

func TestToken(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, name := range []string{"ListSandboxPhoneNumbersOutputs12", "ConfirmSMSSandboxDeviceNameInput", "protoimpl.X.MessageStringOf", "your_api_key_0a9b8c7d", "https://host/hooks/${TOKEN_0a9b}"} {
		if !Token(name, nil) {
			t.Errorf("%q counts as real", name)
		}
	}
	value := scantest.Fill(r, "<h40>")
	for text, want := range map[string]bool{
		"vendor_token = V": false, "https://host/hooks/V": false, "api_hash: V": false, "https://user:V@host": false,
		"vendor/commit/V and vendor_token = V": false, "": false,
		"vendor/commit/V": true, "uses: vendor/action@V": true, "vendor v1.0.0 h1:ab/V=": true, `"integrity": "sha512-x+V"`: true, `checksum = "V"`: true,
	} {
		if got := Token(value, []byte(strings.ReplaceAll(text, "V", value))); got != want {
			t.Errorf("in %q it is noise: %v, want %v", text, got, want)
		}
	}
	if hook := scantest.Fill(r, "https://hooks.example.com/services/incoming/webhook/messages/channel/<a16>"); Token(hook, nil) {
		t.Error("the words of a URL hid its secret")
	}
}

func TestRandomValuesAreAlmostNeverNoise(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 1))
	for _, shape := range []string{"<a16>", "<a32>", "<u20>", "<b40>", "<h32>", "<A20>", "<h8>-<h4>-<h4>-<h4>-<h12>"} {
		lost := 0
		for range 5000 {
			if value := scantest.Fill(r, shape); Token(value, nil) || scan.WeakPassword(value) {
				lost++
			}
		}
		if lost > 5 {
			t.Errorf("%d of 5000 values of shape %s count as noise", lost, shape)
		}
	}
}

func TestJWT(t *testing.T) {
	for claims, want := range map[string]bool{
		`{"sub":"a","exp":999}`: true, `{"foo":"bar"}`: true,
		`{"exp":1001}`: false, `{"role":"service_role"}`: false, `{"userId":7,"exp":"never"}`: false, `not JSON`: false,
	} {
		if got := JWT("e30."+base64.RawURLEncoding.EncodeToString([]byte(claims))+".c2ln", time.Unix(1000, 0)); got != want {
			t.Errorf("%s is noise: %v, want %v", claims, got, want)
		}
	}
}
