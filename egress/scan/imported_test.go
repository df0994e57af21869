package scan

import (
	"encoding/json"
	"math/rand/v2"
	"regexp/syntax"
	"slices"
	"strings"
	"testing"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/egress/scan/scantest"
)

// unreachable are the imported rules that start with no literal, or reach across a barrier.
var unreachable = strings.Fields("gcp-service-account salesforce-access-token tableau-personal-access-token")

func (r importedRule) sample(random *rand.Rand) string {
	parts, _ := r.parts()
	return r.Keywords[0] + " " + scantest.Spell(random, &syntax.Regexp{Op: syntax.OpConcat, Sub: parts})
}

// A new release of the rules may bring expressions that cage cannot run.
func TestImportedRulesFindTheirFormats(t *testing.T) {
	s, r, set := newScanner(t, Options{}), seeded(50), ruleSet()
	var blind []string
	for _, rule := range set {
		found := 0
		for i := range 40 {
			around := [][2]string{{"", ""}, {`f("`, `")`}, {`\n`, `\n`}, {"?a=", "&b"}}[i%4]
			found += min(len(s.Bytes([]byte(around[0]+rule.sample(r)+around[1]))), 1)
		}
		if found < 10 {
			blind = append(blind, rule.ID)
		}
	}
	if len(set) < 350 || !slices.Equal(blind, unreachable) {
		t.Errorf("of %d rules, these find less than a quarter of their samples: %s", len(set), blind)
	}
}

func TestLabelsAndURLs(t *testing.T) {
	s := newScanner(t, Options{})
	for shape, want := range map[string]string{
		"ACME_API_KEY=<h32>": "labelled-secret", "export ACME_TOKEN='<a20>'": "labelled-secret", "ENV DB_PASSWORD <a24>": "labelled-secret",
		`{"clientSecret": "<u40>"}`: "labelled-secret", "api-key: <h8>-<h4>-<h4>-<h4>-<h12>": "labelled-secret", "SECRET_KEY_BASE=<h128>": "labelled-secret",
		"//registry.example.com/:_authToken=<b60>": "labelled-secret", "?api_key=<a32>&q=a": "labelled-secret",
		"DATADOG_KEY=<h32>": ImportedPrefix + "datadog-api-key", "myHerokuLogin: <h8>-<h4>-<h4>-<h4>-<h12>": ImportedPrefix + "heroku-api-key",
		"/v1/rnd_<a28>/services": ImportedPrefix + "render-api-key", "twilio.com/SK<h32>": ImportedPrefix + "twilio-api-key",
		"postgres://app:<a16>@db.acme.com/app": "url-password", "redis://:Summer<d4>!@cache.acme.com": "url-password", "amqp://a:<a24>@localhost": "url-password",
		"<b52>JQQJ99<a26>": "azure-key", "<a42>+ACR<a6>": "azure-registry-password", "sat.<u22>.<a24>.<a20>": "harness-token", "pk_<a6>_<h34>": "klaviyo-key",
		"<h32>-us14": "mailchimp-key", "<a6>_<a29>_mmk": "maxmind-key", "<h32>FFFFNRAL": "new-relic-license-key", "1000.<h32>.<h32>": "zoho-token",
		"1.A<u60>.Ag<u300>": "azure-refresh-token", "API-<A32>": "octopus-key",
		"CFPAT-<u42>0": "prefixed-token", "pul-<a40>": "prefixed-token", "pul-<h40>": "pulumi-token", "tfp_the_name_of_a_long_function_in_c": "",
		"LTAI<a20>": "alibaba-key-id", "<b76>+ASt<a5>Q==": "azure-account-key", "<b33>+ASbC<a5>=": "azure-service-key", "git&<d12>&<b86>==": "azure-git-password",
		"<a3>9Q~<a34>": "azure-entra-secret", "sdk-<h8>-<h4>-4<h3>-<h4>-<h12>": "launchdarkly-key", "live_<h35>": "lob-key", "00D<a12>!AQ<a94>": "salesforce-token",
		"<d15>|<h32>": "numbered-token", "7|<a48>": "numbered-token", "<a14>.atlasv1.<a30>=<a36>": "terraform-team-token",
		`curl -H "Authorization: Bearer <a32>"`: "command-credential", "curl -H 'X-Api-Key: <a32>'": "labelled-secret", "curl -u ann:<a24> acme.com": "command-password",
		"GITHUB_TOKEN=ghp_<a36>": "github-token", "https://x:ghp_<a36>@github.com": "github-token",
		"DB_PASSWORD=<a3>!<a8>&<a9>": "labelled-password", `password = "<a14>,<a4>#<a4>"`: "labelled-password", "SIGNING_KEY: <a16>*<a8>": "labelled-password",
		"API_KEY=<a24>,OTHER=1": "labelled-secret", "/?API_KEY=<a24>&q=<a9>": "labelled-secret", `acmeKey = "<a24>"`: "labelled-secret", "acme_token: <h32>": "labelled-secret",
		"HASHICORP_TOKEN=<a24>": "labelled-secret", "CACHE_PASSWORD=<a24>": "labelled-secret", "URL_SIGNING_SECRET=<h32>": "labelled-secret", "CONVERSION_KEY=<a24>": "labelled-secret",
		`curl -H "Authorization: ApiKey <a32>"`: "command-credential", "sk-acme-<a20>T3BlbkFJ<a20>": "openai-other-key", "dp.audit.<a42>": "prefixed-token",
		"curl -u <a32>: acme.com": "command-user-key", `curl -u "ann":"<a24>"`: "command-password", "SITELEAF_KEY=<a24>": "labelled-secret", "RECAPTCHA_SITE_KEY=<a40>": "",

		`"acmeKey": "<a24>"`: "", "acmeKey = <a24>": "", `nextToken = "<a40>"`: "", `privateKey = "<h64>"`: "", `cacheBustKey = "<h32>"`: "", "a.password=b(<a16>,c)": "",
		"DB_PASSWORD=$2b$12$<a53>": "", "SECRET_KEY = 'django-insecure-<a20>!<a29>'": "", "API_KEY=encrypted:<b80>": "", "DB_PASSWORD=ENC(<b43>=)": "", "API_KEY=$(<a16>)": "",
		"SK<h32>": "", "pageToken=<a40>": "", `"prompt_cache_key":"<h32>"`: "", "Sec-Websocket-Key: <b22>==": "", "X-Api-Key: <a32>": "", "/file?access_token=<a40>": "",
		"CACHE_KEY=<h64>": "", "GPG_KEY=<h40>": "", "STRIPE_PUBLIC_KEY=<a32>": "", "STRIPE_KEY=sk_test_<a24>": "", "GITHUB_TOKEN=ghp_<h36>": "", "ACME_KEY_ID=<h32>": "",
		"API_KEY=process.env.ACME_API_KEY": "", "SIGNING_KEY=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256": "", "BUILD_TOKEN=<d20>": "", "the secret <h32> is a hash": "",
		"discord_client_id = <d18>": "", "datadog_commit: <h32>": "", "mailbox_name: <a32>": "", "sha512-<b30>+BSA<a30>/<b20>==": "",
		"https://production.cloudfront.docker.com/registry-v2/docker/registry/v2/blobs/sha256/ab/<h64>/data?Expires=<d10>&Signature=<u300>&Key-Pair-Id=K<A13>": "",
		"https://docker-images-prod.<h32>.r2.cloudflarestorage.com/registry-v2/<h64>/data?X-Amz-Credential=<h32>%2F<d8>%2Fauto%2Fs3&X-Amz-Signature=<h64>":     "",
		"https://production.cloudflare.docker.com/registry-v2/<h64>/data?expires=<d10>&signature=<a26>%3D&version=2":                                           "",
		`"password": "pbkdf2_sha256$600000$<a22>$<b43>="`: "", "7|<h40>|ann": "", "<d16>|<h8>-<h4>-<h4>-<h4>-<h12>": "", "Authorization: Bearer <a32>": "", `curl -H "Authorization: Bearer $TOKEN"`: "",
		`"Authorization: Basic dXNlcjpwYXNzd29yZA=="`: "", "docker run -u 1000:1000": "", "pip install --user https://acme.com/<h40>": "", "curl -u admin:password123": "",
		"postgres://app:postgres@db.acme.com": "", "postgres://app:Summer<d4>!@localhost": "", "https://user:${TOKEN}@acme.com": "", "http://acme.com:8080/a@b": "",
	} {
		var wrong []string
		r := seeded(51) // A map has no order.
		for range 50 {
			if got := strings.Join(rulesOf(s.Bytes([]byte(scantest.Fill(r, shape)))), " "); got != want {
				wrong = append(wrong, got)
			}
		}
		if len(wrong) > 2 || want == "" && wrong != nil { // A random value can read as words.
			t.Errorf("%s gave %q, want %q", shape, wrong, want)
		}
	}
}

func TestAValueHasOneFingerprintUnderAnyLabel(t *testing.T) {
	value := scantest.Fill(seeded(52), "<h32>")
	text := []byte("DATADOG_KEY=" + value + "\nACME_TOKEN=" + value + "\nredis://:" + value + "@db.acme.com")
	want := policy.Fingerprint(AnyRule, []byte(value))
	if found := newScanner(t, Options{}).Bytes(text); len(found) != 3 || slices.ContainsFunc(found, func(f Finding) bool { return f.Fingerprint != want }) {
		t.Errorf("got %v", found)
	}
	if found := newScanner(t, Options{Secrets: policy.Secrets{Waivers: []string{want}}}).Bytes(text); len(found) > 0 {
		t.Errorf("with a waiver: %v", found)
	}
	masked, _, err := newScanner(t, Options{}).MaskJSON(policy.Anthropic, must(json.Marshal(map[string]string{"text": string(text), "api_key": value})))
	if err != nil || strings.Contains(string(masked), value) || len(newScanner(t, Options{}).Bytes(masked)) > 0 {
		t.Errorf("masked, it is %s, %v", masked, err)
	}
}

func TestAStoredWaiverOutranksTheNewerRules(t *testing.T) {
	r := seeded(53)
	own, patterned := scantest.New(r, "gitlab-token"), scantest.Fill(r, "rnd_<a28>")
	secrets := policy.Secrets{
		Patterns: []policy.Pattern{{Name: "render", Regex: `rnd_\w+`}},
		Waivers:  []string{policy.Fingerprint("gitlab-token", []byte(own)), policy.Fingerprint("pattern.render", []byte(patterned))},
	}
	text := []byte("GITLAB_TOKEN=" + own + ".01.abcdef123\nRENDER_KEY=" + patterned)
	if found := newScanner(t, Options{Secrets: secrets}).Bytes(text); len(found) > 0 || len(newScanner(t, Options{}).Bytes(text)) != 2 {
		t.Errorf("got %v", found)
	}
}
