package modelapi

import (
	"regexp"
	"strings"

	"cage.dev/cage/api/policy"
)

// release is the date that ends the type of a provider's tool.
var release = regexp.MustCompile(`_20[0-9]{2}_?[0-9]{2}_?[0-9]{2}$`)

// definesTool reports whether an object that is the value of key is a tool. Anthropic's can also come in the middle of a conversation.
func definesTool(provider policy.Provider, key string) bool {
	return key == "tools" || provider == policy.Anthropic && (key == "tool" || key == "definition")
}

// toolFeature judges a kind of tool: for Gemini a folded key of the tool, and for the others its type. Only the kinds
// that run in the sandbox, or at the provider with no way to a host that the request names, are None.
func toolFeature(provider policy.Provider, kind string) Feature {
	if reach := reachOf(kind); reach != None {
		return reach
	}
	switch string(provider) + " " + release.ReplaceAllString(kind, "") {
	case "anthropic custom", "anthropic bash", "anthropic text_editor", "anthropic computer", "anthropic memory",
		"anthropic computer_toolset", "anthropic browser_toolset", "anthropic web_search", "anthropic code_execution", "anthropic advisor",
		"anthropic tool_search_tool_regex", "anthropic tool_search_tool_bm25", "anthropic tool_definition", "anthropic tool_reference":
	case "openai function", "openai custom", "openai namespace", "openai tool_search", "openai programmatic_tool_calling",
		"openai apply_patch", "openai shell", "openai local_shell", "openai computer", "openai computer_use_preview",
		"openai web_search", "openai file_search", "openai code_interpreter", "openai image_generation":
	case "gemini functiondeclarations", "gemini computeruse", "gemini googlesearch", "gemini googlesearchretrieval",
		"gemini googlemaps", "gemini filesearch", "gemini codeexecution":
	default:
		return UnknownTool
	}
	return None
}

// reachOf names what a kind of tool is known to do.
func reachOf(kind string) Feature {
	switch {
	case strings.HasPrefix(kind, "mcp"):
		return CallMCP
	case strings.HasPrefix(kind, "web_fetch"), fold(kind) == "urlcontext":
		return FetchURL
	case strings.HasPrefix(kind, "web_search_preview"): // It ignores external_web_access.
		return BrowseWeb
	default:
		return None
	}
}
