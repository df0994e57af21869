package scan

import "strings"

// Character classes, and the ways in which a label is joined to its value.
const (
	alnum   = `[A-Za-z0-9]`
	word    = `[A-Za-z0-9_]`
	urlSafe = `[A-Za-z0-9_-]`
	base64s = `[A-Za-z0-9+/]`
	hex     = `[0-9a-f]`
	assign  = `["']?[ \t]{0,20}(?:=>|:=|[=:> ])[ \t]{0,20}["']?`
	letters = upper + lower + digits
)

// rules returns cage's own rules for the commonest formats. They know those formats' exceptions, and come before all others.
func rules() []rule {
	on := strings.Fields
	return []rule{
		// Model providers.
		{name: "anthropic-api-key", anchors: on("sk-ant-api"), tail: `[0-9]{2}-` + urlSafe + `{32,}`},
		{name: "anthropic-admin-key", anchors: on("sk-ant-admin"), tail: `[0-9]{2}-` + urlSafe + `{32,}`},
		{name: "anthropic-oauth-token", anchors: on("sk-ant-oat sk-ant-ort sk-ant-sid"), tail: `[0-9]{2}-` + urlSafe + `{32,}`},
		{name: "openai-api-key", anchors: on("sk-proj- sk-svcacct- sk-admin- sk-None-"), tail: urlSafe + `{40,}`, harmless: isWord},
		{name: "openai-legacy-key", anchors: on("sk-"), tail: alnum + `{20}T3BlbkFJ` + alnum + `{20}`},
		{ // The claims of a JWT, from "https://api.openai.com/auth" on, however that falls in the base64.
			name:    "chatgpt-token",
			anchors: on("Imh0dHBzOi8vYXBpLm9wZW5haS5jb20vYXV0aCI6 JodHRwczovL2FwaS5vcGVuYWkuY29tL2F1dGgiO iaHR0cHM6Ly9hcGkub3BlbmFpLmNvbS9hdXRoIj"),
			tail:    urlSafe + `{300,}`,
		},
		{name: "chatgpt-refresh-token", anchors: on("rt_"), tail: urlSafe + `{43}\.` + urlSafe + `{43}`, apart: letters},
		{name: "openrouter-api-key", anchors: on("sk-or-v1-"), tail: hex + `{64}`},
		{name: "groq-api-key", anchors: on("gsk_"), tail: alnum + `{52}`, harmless: inBlob},
		{name: "xai-api-key", anchors: on("xai-"), tail: alnum + `{80}`, harmless: inBlob},
		{name: "perplexity-api-key", anchors: on("pplx-"), tail: alnum + `{48}`, harmless: inBlob},
		{name: "huggingface-token", anchors: on("hf_"), tail: alnum + `{34}`, apart: letters, harmless: isWord},
		{name: "replicate-token", anchors: on("r8_"), tail: alnum + `{37}`, apart: letters, harmless: isWord},
		{name: "langsmith-api-key", anchors: on("lsv2_pt_ lsv2_sk_"), tail: hex + `{32}_` + hex + `{10}`},

		// Forges and CI.
		{name: "github-token", anchors: on("ghp_ gho_ ghu_ ghs_"), tail: alnum + `{36}`, harmless: harmlessGitHub},
		{name: "github-installation-token", anchors: on("ghs_"), tail: `[0-9]{1,20}_eyJ[A-Za-z0-9_.-]{24,}`},
		{name: "github-refresh-token", anchors: on("ghr_"), tail: alnum + `{36,76}`, harmless: harmlessGitHub},
		{name: "github-fine-grained-token", anchors: on("github_pat_"), tail: word + `{82}`},
		{name: "gitlab-token", anchors: on("glpat-"), tail: urlSafe + `{20,}`},
		{name: "gitlab-service-token", anchors: on("gldt- glrt- glptt- gloas- glagent- glsoat- glft- glimt-"), tail: urlSafe + `{20,}`, harmless: isWord},
		{name: "atlassian-token", anchors: on("ATATT3 ATCTT3"), tail: `[A-Za-z0-9_=-]{180,}`, harmless: inBlob},
		{name: "circleci-token", anchors: on("CCIPAT_ CCIPRJ_"), tail: alnum + `{21,22}_` + hex + `{40}`},
		{name: "buildkite-token", anchors: on("bkua_"), tail: hex + `{40}`},

		// Clouds.
		{name: "aws-access-key-id", anchors: on("AKIA ASIA"), tail: `[A-Z0-9]{16}`, apart: upper + digits, harmless: harmlessAWS},
		{
			name:    "aws-secret-access-key",
			anchors: on("secret_access_key SECRET_ACCESS_KEY SecretAccessKey secretAccessKey secret-access-key aws_secret_key AWS_SECRET_KEY"),
			tail:    assign + `(` + base64s + `{40})`, harmless: isWordOrLonger,
		},
		{name: "aws-bedrock-key", anchors: on("ABSKQmVkcm9ja0FQSUtleS"), tail: base64s + `{80,}`},
		{name: "aws-bedrock-token", anchors: on("bedrock-api-key-YmVkcm9jay5hbWF6b25hd3MuY29t"), tail: base64s + `{80,}`},
		{name: "google-auth-key", anchors: on("AQ.A"), tail: urlSafe + `{45,}`, apart: letters, harmless: isWord},
		{name: "google-api-key", anchors: on("AIza"), tail: urlSafe + `{35}`, apart: letters, harmless: inBlob},
		{name: "google-oauth-secret", anchors: on("GOCSPX-"), tail: urlSafe + `{28}`},
		{name: "google-access-token", anchors: on("ya29."), tail: `(?:c\.)?` + urlSafe + `{60,}`},
		{name: "google-refresh-token", anchors: on("1//0"), tail: urlSafe + `{2}` + alnum + `{0,20}CgYIARAAG` + urlSafe + `{60,}`},
		{name: "azure-storage-key", anchors: on("AccountKey="), tail: `(` + base64s + `{86}==)`, harmless: isEmulatorKey},
		{name: "azure-shared-access-key", anchors: on("SharedAccessKey="), tail: `(` + base64s + `{43}=)`},
		{name: "azure-client-secret", anchors: on("7Q~ 8Q~"), tail: `[A-Za-z0-9_~.-]{31,34}`, harmless: isWord},
		{name: "digitalocean-token", anchors: on("dop_v1_ doo_v1_ dor_v1_"), tail: hex + `{64}`},
		{name: "heroku-token", anchors: on("HRKU-"), tail: urlSafe + `{36,}`, harmless: inBlob},
		{name: "fly-token", anchors: on("fm2_lJPE"), tail: base64s + `{100,}`},
		{name: "netlify-token", anchors: on("nfp_"), tail: alnum + `{36}`, apart: letters, harmless: isWord},
		{name: "tailscale-key", anchors: on("tskey-auth- tskey-api- tskey-client-"), tail: alnum + `{8,20}-` + alnum + `{20,}`},
		{name: "pulumi-token", anchors: on("pul-"), tail: hex + `{40}`},
		{name: "terraform-token", anchors: on(".atlasv1."), tail: urlSafe + `{60,}`},
		{name: "vault-token", anchors: on("hvs. hvb."), tail: urlSafe + `{24,}`, apart: letters, harmless: isWord},
		{name: "doppler-token", anchors: on("dp.pt. dp.st. dp.ct. dp.sa."), tail: `(?:[a-z0-9_-]{2,35}\.)?` + alnum + `{40,44}`},
		{name: "1password-service-token", anchors: on("ops_eyJ"), tail: `[A-Za-z0-9+/_-]{200,}`},

		// Package registries.
		{name: "npm-token", anchors: on("npm_"), tail: alnum + `{36}`, harmless: inBlob},
		{name: "pypi-token", anchors: on("pypi-AgEIcHlwaS5vcmc pypi-AgENdGVzdC5weXBpLm9yZw"), tail: urlSafe + `{50,}`},
		{name: "rubygems-key", anchors: on("rubygems_"), tail: hex + `{48}`},
		{name: "docker-token", anchors: on("dckr_pat_ dckr_oat_"), tail: urlSafe + `{27,}`},

		// Data and monitoring.
		{name: "databricks-token", anchors: on("dapi"), tail: hex + `{32}`, apart: letters},
		{name: "supabase-token", anchors: on("sbp_"), tail: hex + `{40}`},
		{name: "planetscale-token", anchors: on("pscale_tkn_ pscale_pw_ pscale_oauth_"), tail: urlSafe + `{32,}`},
		{name: "grafana-token", anchors: on("glsa_"), tail: alnum + `{32}_` + hex + `{8}`},
		{name: "sentry-token", anchors: on("sntryu_ sntrys_"), tail: `[A-Za-z0-9+/=_]{64,}`},
		{name: "new-relic-key", anchors: on("NRAK-"), tail: `[A-Z0-9]{27}`},

		// Payments, messages and work tools.
		{name: "stripe-key", anchors: on("sk_live_ rk_live_"), tail: alnum + `{24,}`},
		{name: "stripe-webhook-secret", anchors: on("whsec_"), tail: alnum + `{32,}`},
		{name: "square-token", anchors: on("sq0atp- sq0csp-"), tail: urlSafe + `{22,43}`},
		{name: "shopify-token", anchors: on("shpat_ shpca_ shppa_ shpss_"), tail: `[0-9a-fA-F]{32}`},
		{name: "slack-token", anchors: on("xoxb- xoxp- xoxa- xoxr- xoxs- xoxc-"), tail: `(?:[0-9]{1,14}-){1,4}` + alnum + `{24,}`},
		{name: "slack-app-token", anchors: on("xapp-"), tail: `[0-9]-[A-Z0-9]{9,12}-[0-9]{10,14}-` + alnum + `{32,}`},
		{name: "slack-webhook", anchors: on("hooks.slack.com/services/"), tail: `T[A-Z0-9]{8,12}/B[A-Z0-9]{8,12}/` + alnum + `{24}`},
		{name: "sendgrid-key", anchors: on("SG."), tail: urlSafe + `{22}\.` + urlSafe + `{43}`},
		{name: "linear-key", anchors: on("lin_api_"), tail: alnum + `{40}`},
		{name: "notion-token", anchors: on("ntn_"), tail: `[0-9]{11}` + alnum + `{35}`},
		{name: "postman-key", anchors: on("PMAK-"), tail: hex + `{24}-` + hex + `{34}`},
		{name: "figma-token", anchors: on("figd_"), tail: urlSafe + `{40}`, harmless: isWord},

		// Private keys.
		{name: privateKeyRule, anchors: []string{"-----BEGIN", "---- BEGIN"}, read: readPrivateKey},
		{name: "putty-private-key", anchors: on("Private-Lines:"), read: readPuTTYKey},
		{name: "age-secret-key", anchors: on("AGE-SECRET-KEY-1"), tail: `[02-9AC-HJ-NP-Z]{58}`},
	}
}
