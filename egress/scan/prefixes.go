package scan

import "strings"

// prefixRules are for the formats that the imported rules lack, or cannot anchor.
func prefixRules() []rule {
	on := strings.Fields
	all := []rule{
		{name: "azure-key", anchors: on("JQQJ99 JQQJ9D JQQJ9H"), lead: 52, tail: alnum + `{26}`},
		{name: "azure-registry-password", anchors: on("+ACR"), lead: 42, tail: alnum + `{6}`},
		{name: "azure-refresh-token", anchors: on("0.A 1.A"), tail: urlSafe + `{50,}(?:\.[0-9])?\.Ag` + urlSafe + `{250,}`},
		{name: "harness-token", anchors: on("pat. sat."), tail: urlSafe + `{22}\.` + alnum + `{24}\.` + alnum + `{20}`, apart: letters},
		{name: "klaviyo-key", anchors: on("pk_"), tail: `(?:` + alnum + `{6}_)?` + hex + `{34}`, apart: letters},
		{name: "mailchimp-key", anchors: on("-us1 -us2 -us3 -us4 -us5 -us6 -us7 -us8 -us9"), lead: 32, tail: `[0-9]?`, apart: letters + "-_"},
		{name: "maxmind-key", anchors: on("_mmk"), lead: 36, apart: letters},
		{name: "new-relic-license-key", anchors: on("FFFFNRAL"), lead: 32},
		{name: "octopus-key", anchors: on("API-"), tail: `[A-Z0-9]{29,34}`, apart: letters + "-"},
		{name: "zoho-token", anchors: on("1000."), tail: hex + `{32}\.` + hex + `{32}`},
		{ // Vendors change what follows their prefix, so this one asks only that it be long and random.
			name: "prefixed-token",
			anchors: on("aio_ ak_live_ api_org_ apify_api_ ATCTT3xFfG bb_ma_ bb_pr_ BBFF- CCIPAT_ cfk_ CFPAT- da2- ddp_ ddw_ eyJrIjoi figo_ figp_ figu_ FLWSECK- " +
				"fm1a_ fm1r_ fm2_ fo1_ glpat- glsa_ NRII- pat-eu1- pat-na1- pgar_ PMAK- pub-c- pul- r8_ rh-api- rubygems_ shltm_ sk-proj- sk-service- sk-svcacct- " +
				"slk_ spu- sq0c sqco_ tfp_ thog-secret- tskey- VF.DM. VF.WS. ya29."),
			tail: `[A-Za-z0-9_+/=.-]{24,}[A-Za-z0-9_=]`, apart: letters + "-",
		},
	}
	for i := range all {
		all[i].harmless = func(data []byte, start, end int) bool { return !isSecret(data, start, end) }
	}
	return all
}
