// Package scantest makes fake credentials for tests, so that none is committed.
package scantest

import (
	"encoding/base64"
	"encoding/pem"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
)

// Key is a fake credential.
type Key struct {
	// Rule is the name of the rule that finds it.
	Rule string
	// Text is the credential, with its label if the rule needs one.
	Text string
}

// GitHubToken returns a new key that the rule github-token finds.
func GitHubToken() string { return New(fresh(), "github-token") }

// AnthropicKey returns a new key that the rule anthropic-api-key finds.
func AnthropicKey() string { return New(fresh(), "anthropic-api-key") }

// AWSKeyID returns a new key that the rule aws-access-key-id finds.
func AWSKeyID() string { return New(fresh(), "aws-access-key-id") }

// PrivateKey returns a new PEM block that the rule private-key finds.
func PrivateKey() string { return New(fresh(), "private-key") }

func fresh() *rand.Rand { return rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())) }

// New returns a key for the named rule. It panics if there is no such rule.
func New(r *rand.Rand, rule string) string {
	for _, shape := range shapes() {
		if shape.Rule == rule {
			return Fill(r, shape.Text)
		}
	}
	panic("scantest: no rule named " + rule)
}

// All returns a key for each built-in rule.
func All(r *rand.Rand) []Key {
	keys := shapes()
	for i := range keys {
		keys[i].Text = Fill(r, keys[i].Text)
	}
	return keys
}

var slot = regexp.MustCompile(`<([a-zA-Z])([0-9]+)>`)

// Fill replaces each slot of shape, such as <a36>, with that many random characters:
// a letters and digits, u those and "-_", b those and "+/", h hex digits, d digits,
// A capitals and 2 to 7, q Bech32. <p300> is a PEM private key of 300 random bytes.
func Fill(r *rand.Rand, shape string) string {
	const capitals, small, digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz", "0123456789"
	alphabets := map[byte]string{
		'a': capitals + small + digits, 'u': capitals + small + digits + "-_", 'b': capitals + small + digits + "+/",
		'h': digits + "abcdef", 'd': digits, 'A': capitals + "234567", 'q': "023456789ACDEFGHJKLMNPQRSTUVWXYZ",
	}
	return slot.ReplaceAllStringFunc(shape, func(s string) string {
		n, _ := strconv.Atoi(s[2 : len(s)-1]) // The slot's expression allows only digits.
		if s[1] == 'p' {
			body, _ := base64.StdEncoding.DecodeString(Fill(r, "<b"+strconv.Itoa(n/3*4)+">")) // Whole units always decode.
			return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: body}))
		}
		var b strings.Builder
		for i, alphabet := 0, alphabets[s[1]]; i < n; i++ {
			b.WriteByte(alphabet[r.IntN(len(alphabet))])
		}
		return b.String()
	})
}

func shapes() []Key {
	return []Key{
		{"anthropic-api-key", "sk-ant-api03-<u93>AA"},
		{"anthropic-admin-key", "sk-ant-admin01-<u93>AA"},
		{"anthropic-oauth-token", "sk-ant-oat01-<u93>AA"},
		{"openai-api-key", "sk-proj-<u74>T3BlbkFJ<u74>"},
		{"openai-legacy-key", "sk-<a20>T3BlbkFJ<a20>"},
		{"chatgpt-token", "JodHRwczovL2FwaS5vcGVuYWkuY29tL2F1dGgiO<u600>"},
		{"chatgpt-refresh-token", "rt_<u43>.<u43>"},
		{"openrouter-api-key", "sk-or-v1-<h64>"},
		{"groq-api-key", "gsk_<a52>"},
		{"xai-api-key", "xai-<a80>"},
		{"perplexity-api-key", "pplx-<a48>"},
		{"huggingface-token", "hf_<a34>"},
		{"replicate-token", "r8_<a37>"},
		{"langsmith-api-key", "lsv2_pt_<h32>_<h10>"},
		{"github-token", "ghp_<a36>"},
		{"github-installation-token", "ghs_<d7>_eyJ<a33>.eyJ<a380>.<a86>"},
		{"github-refresh-token", "ghr_<a76>"},
		{"github-fine-grained-token", "github_pat_<a22>_<a59>"},
		{"gitlab-token", "glpat-<u20>"},
		{"gitlab-service-token", "glrt-<u20>"},
		{"atlassian-token", "ATATT3<u177>=<A8>"},
		{"circleci-token", "CCIPAT_<a22>_<h40>"},
		{"buildkite-token", "bkua_<h40>"},
		{"aws-access-key-id", "AKIA<A16>"},
		{"aws-secret-access-key", "aws_secret_access_key = <b40>"},
		{"aws-bedrock-key", "ABSKQmVkcm9ja0FQSUtleS<b110>"},
		{"aws-bedrock-token", "bedrock-api-key-YmVkcm9jay5hbWF6b25hd3MuY29t<b400>"},
		{"google-auth-key", "AQ.Ab8<u47>"},
		{"google-api-key", "AIzaSy<u33>"},
		{"google-oauth-secret", "GOCSPX-<u28>"},
		{"google-access-token", "ya29.<u160>"},
		{"google-refresh-token", "1//0<a14>CgYIARAAG<u76>"},
		{"azure-storage-key", "AccountKey=<b86>=="},
		{"azure-shared-access-key", "SharedAccessKey=<b43>="},
		{"azure-client-secret", "<a3>8Q~<u34>"},
		{"digitalocean-token", "dop_v1_<h64>"},
		{"heroku-token", "HRKU-<u60>"},
		{"fly-token", "fm2_lJPE<b200>"},
		{"netlify-token", "nfp_<a36>"},
		{"tailscale-key", "tskey-auth-<a12>CNTRL-<a32>"},
		{"pulumi-token", "pul-<h40>"},
		{"terraform-token", "<a14>.atlasv1.<a67>"},
		{"vault-token", "hvs.<u95>"},
		{"doppler-token", "dp.st.dev.<a43>"},
		{"1password-service-token", "ops_eyJ<a400>"},
		{"npm-token", "npm_<a36>"},
		{"pypi-token", "pypi-AgEIcHlwaS5vcmc<u150>"},
		{"rubygems-key", "rubygems_<h48>"},
		{"docker-token", "dckr_pat_<u27>"},
		{"databricks-token", "dapi<h32>"},
		{"supabase-token", "sbp_<h40>"},
		{"planetscale-token", "pscale_tkn_<u43>"},
		{"grafana-token", "glsa_<a32>_<h8>"},
		{"sentry-token", "sntryu_<h64>"},
		{"new-relic-key", "NRAK-<A27>"},
		{"stripe-key", "sk_live_<a99>"},
		{"stripe-webhook-secret", "whsec_<a32>"},
		{"square-token", "sq0csp-<u43>"},
		{"shopify-token", "shpat_<h32>"},
		{"slack-token", "xoxb-<d12>-<d13>-<a24>"},
		{"slack-app-token", "xapp-1-<A11>-<d13>-<h64>"},
		{"slack-webhook", "https://hooks.slack.com/services/T<A10>/B<A10>/<a24>"},
		{"sendgrid-key", "SG.<u22>.<u43>"},
		{"linear-key", "lin_api_<a40>"},
		{"notion-token", "ntn_<d11><a35>"},
		{"postman-key", "PMAK-<h24>-<h34>"},
		{"figma-token", "figd_<u40>"},
		{"private-key", "<p138>"},
		{"putty-private-key", "Private-Lines: 1\n<b48>\nPrivate-MAC: <h64>"},
		{"age-secret-key", "AGE-SECRET-KEY-1<q58>"},
	}
}
