package scan

import (
	"bytes"
	"strings"
)

// prefixRules are for the formats that the imported rules lack, or cannot anchor.
func prefixRules() []rule {
	on := strings.Fields
	all := []rule{
		{name: "alibaba-key-id", anchors: on("LTAI"), tail: alnum + `{17,21}`, apart: letters},
		{name: "aws-other-key-id", anchors: on("ABIA ACCA"), tail: `[A-Z2-7]{16}`, apart: upper + digits, harmless: signsRequest},
		{name: "azure-account-key", anchors: on("+ASt ACDb +ABa APIM +AMC"), lead: 76, tail: base64s + `{5}[AQgw]==`},
		{name: "azure-service-key", anchors: on("+ASb +AEh +ARm AIoT AzCa"), lead: 33, tail: `[A-P]` + base64s + `{5}=`},
		{name: "azure-git-password", anchors: on("git&"), tail: `[0-9]{12}&` + base64s + `{86}==`},
		{name: "azure-entra-secret", anchors: on("0Q~ 1Q~ 2Q~ 3Q~ 4Q~ 5Q~ 6Q~ 9Q~"), tail: `[A-Za-z0-9_~.-]{31,34}`},
		{name: "azure-key", anchors: on("JQQJ99 JQQJ9D JQQJ9H"), lead: 52, tail: alnum + `{26}`},
		{name: "azure-registry-password", anchors: on("+ACR"), lead: 42, tail: alnum + `{6}`},
		{name: "azure-refresh-token", anchors: on("0.A 1.A"), tail: urlSafe + `{50,}(?:\.[0-9])?\.Ag` + urlSafe + `{250,}`},
		{name: "harness-token", anchors: on("pat. sat."), tail: urlSafe + `{22}\.` + alnum + `{24}\.` + alnum + `{20}`, apart: letters},
		{name: "klaviyo-key", anchors: on("pk_"), tail: `(?:` + alnum + `{6}_)?` + hex + `{34}`, apart: letters},
		{name: "launchdarkly-key", anchors: on("sdk- api-"), tail: `[a-z0-9]{8}-[a-z0-9]{4}-4[a-z0-9]{3}-[a-z0-9]{4}-[a-z0-9]{12}`, apart: letters + "-/"},
		{name: "lob-key", anchors: on("live_"), tail: hex + `{35}`, apart: letters + "_"},
		{name: "mailchimp-key", anchors: on("-us1 -us2 -us3 -us4 -us5 -us6 -us7 -us8 -us9"), lead: 32, tail: `[0-9]?`, apart: letters + "-_"},
		{name: "maxmind-key", anchors: on("_mmk"), lead: 36, apart: letters},
		{name: "new-relic-license-key", anchors: on("FFFFNRAL"), lead: 32},
		{name: "octopus-key", anchors: on("API-"), tail: `[A-Z0-9]{29,34}`, apart: letters + "-"},
		{name: "numbered-token", anchors: on("0| 1| 2| 3| 4| 5| 6| 7| 8| 9|"), tail: `(` + urlSafe + `{27,48})`, harmless: isColumn},
		{name: "openai-other-key", anchors: on("T3BlbkFJ"), lead: 20, tail: urlSafe + `{20,}`},
		{name: "salesforce-token", anchors: on("!AQ !AR"), lead: 15, tail: `[A-Za-z0-9_.]{90,}`},
		{name: "terraform-team-token", anchors: on(".atlasv1."), lead: 14, tail: `[A-Za-z0-9_=-]{60,}`},
		{name: "zoho-token", anchors: on("1000."), tail: hex + `{32}\.` + hex + `{32}`},
		{ // Vendors change what follows their prefix, so this one asks only that it be long and random.
			name: "prefixed-token",
			anchors: on("aio_ ak_live_ api_org_ apify_api_ ATCTT3xFfG bb_ma_ bb_pr_ BBFF- CCIPAT_ cfk_ CFPAT- da2- ddp_ ddw_ dp.audit. dp.scim. eyJrIjoi figo_ figp_ figu_ FLWSECK- " +
				"fm1a_ fm1r_ fm2_ fo1_ github_pat_ glc_eyJ glpat- glsa_ NRII- pat-eu1- pat-na1- pgar_ PMAK- pub-c- pul- r8_ rh-api- rubygems_ shltm_ sk-proj- sk-service- sk-svcacct- " +
				"SG. slk_ spu- sq0c sqco_ tfp_ thog-secret- tskey- VF. ya29."),
			tail: `[A-Za-z0-9_+/=.-]{24,}[A-Za-z0-9_=]`, apart: letters + "-",
		},
	}
	for i := range all {
		own := all[i].harmless
		all[i].harmless = func(data []byte, start, end int) bool {
			return own != nil && own(data, start, end) || !isSecret(data, start, end)
		}
	}
	return all
}

// isColumn tells a checksum or a UUID in a table's row from Facebook's tokens, whose number is long, and Laravel's, which mix cases.
func isColumn(data []byte, start, end int) bool {
	const facebooksNumber, laravelsToken = 15, 40
	value, number := data[start:end], data[max(start-1-facebooksNumber, 0):start-1]
	if len(number) == facebooksNumber && len(bytes.Trim(number, digits)) == 0 {
		return bytes.Count(value, []byte("-")) == 4
	}
	return len(value) < laravelsToken || len(bytes.Trim(value, letters)) > 0 || !bytes.ContainsAny(value, upper) || !bytes.ContainsAny(value, lower)
}
