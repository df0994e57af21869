// Package modelapi reads the requests to model APIs, and their replies. In a request it finds what would
// make the provider reach another host for the agent, round the sandbox's host rules.
package modelapi

import (
	"bufio"
	"errors"
	"io"
	"math"
	"slices"
	"strings"

	"cage.dev/cage/api/policy"
)

const (
	maxDepth = 512
	// geminiFiles is where Gemini keeps a user's own uploads.
	geminiFiles = "https://generativelanguage.googleapis.com/"
)

// ErrNotJSON means that the request cannot be judged.
var ErrNotJSON = errors.New("the body is not one JSON document")

// Feature names something that a provider would do, to complete "it asks the provider to".
type Feature string

// The features.
const (
	None        Feature = ""
	FetchURL    Feature = "fetch a URL"
	CallMCP     Feature = "call an MCP server"
	BrowseWeb   Feature = "browse the live web"
	UnknownTool Feature = "run a kind of tool that cage does not know"
)

// Read returns what matters of a JSON body. It reads tokens, so a repeated
// key hides nothing, and it looks for features at any depth, so a batch does not either.
func Read(provider policy.Provider, body io.Reader) (Request, error) {
	counted := &io.LimitedReader{R: body, N: math.MaxInt64}
	request, err := newWalker(provider, bufio.NewReaderSize(counted, 16<<10)).document()
	if err == nil {
		request.size = math.MaxInt64 - counted.N
	}
	return request, err
}

type walker struct {
	tokens
	provider policy.Provider
	Request
	// call is all of the body, if that is in memory. Only then are there marks.
	call  []byte
	marks []mark
}

func newWalker(provider policy.Provider, body *bufio.Reader) *walker {
	return &walker{provider: provider, tokens: tokens{r: body, words: map[string]word{}}}
}

func (w *walker) document() (Request, error) {
	first, err := w.next()
	if len(w.marks) > 0 {
		err = w.resume()
	} else if err == nil {
		_, err = w.value(first, place{})
	}
	if _, end := w.next(); err != nil || !errors.Is(end, io.EOF) {
		return Request{Feature: w.Feature}, ErrNotJSON // The parser's error may quote a secret.
	}
	return w.Request, nil
}

// place is where a value stands: under key, in an object that is itself the value of
// parent. An array's elements count as values of the array's key.
type place struct {
	parent, key string
	depth       int
	// data says that the provider does not act on what is here.
	data bool
}

// value reads the value that starts with first, and returns its text if it is a string or a literal.
func (w *walker) value(first byte, at place) (string, error) {
	if at.depth++; at.depth > maxDepth {
		return "", ErrNotJSON
	}
	at.data = at.data || w.isData(at.parent, at.key)
	switch first {
	case '[':
		return "", w.elements(at, 0)
	case '{':
		return "", w.members(at, 0)
	case '"':
		if err := w.str(); err != nil || at.key == "content" || at.key == "text" { // Most of a call is these, and their text decides nothing.
			return "", err
		}
		text, err := w.decoded()
		if err == nil && !at.data {
			w.note(w.textFeature(at, text))
		}
		return text, err
	default:
		return w.literal(first)
	}
}

// elements and members go on after count that have been read.
func (w *walker) elements(at place, count int) error {
	for ; ; count++ {
		first, err := w.element(']', count)
		if first == 0 {
			return err
		}
		if _, err := w.value(first, at); err != nil {
			return err
		}
		if first == '{' && at.holdsMessages() { // Unlike a number, an object is known to have ended.
			w.endMessage(at)
		}
	}
}

func (w *walker) members(at place, count int) error {
	isTool := !at.data && definesTool(w.provider, at.key)
	if !at.data {
		w.note(objectFeature(at.key))
	}
	var search webSearch
	for ; ; count++ {
		first, err := w.element('}', count)
		if first == 0 {
			// OpenAI's search opens pages, unless it is held to its cache. The others' only search.
			if w.provider == policy.OpenAI && search.asked && (search.live || !search.cached) {
				w.note(BrowseWeb)
			}
			return err
		}
		name, first, err := w.name(first)
		if err != nil {
			return err
		}
		text, err := w.value(first, place{parent: at.key, key: name.key, depth: at.depth, data: at.data})
		if err != nil {
			return err
		}
		if at.depth == 1 || at.key == "generationconfig" {
			w.take(name.spelled, name.key, text, first)
		}
		if isTool {
			w.toolMember(name, text, first, &search)
		}
	}
}

// webSearch is what the members of a tool say of one.
type webSearch struct{ asked, cached, live bool }

func (w *walker) toolMember(name word, text string, first byte, search *webSearch) {
	isLiteral := func(word string) bool { return first != '"' && text == word }
	switch {
	case w.provider == policy.Gemini && !isLiteral("null"):
		w.note(toolFeature(w.provider, name.key))
	case name.key == "type" && first != '"' && !isLiteral("null"):
		w.note(UnknownTool)
	case name.key == "type":
		search.asked = search.asked || strings.HasPrefix(text, "web_search")
	case name.key == "externalwebaccess":
		off := isLiteral("false") && name.spelled == "external_web_access"
		search.cached, search.live = search.cached || off, search.live || !off
	}
}

func (w *walker) note(f Feature) {
	if w.Feature == None {
		w.Feature = f
	}
}

// isData reports whether a value is a tool's schema, arguments or result, whose keys the provider does not act on.
func (w *walker) isData(parent, key string) bool {
	switch w.provider {
	case policy.Anthropic:
		return parent == "content" && key == "input" || definesTool(w.provider, parent) && (key == "inputschema" || key == "inputexamples") || key == "schema"
	case policy.OpenAI:
		return key == "parameters" || key == "schema" || parent == "tools" && key == "outputschema"
	default:
		return parent == "functioncall" && key == "args" || parent == "functionresponse" && key == "response" ||
			slices.Contains([]string{"parameters", "parametersjsonschema", "responseschema", "responsejsonschema"}, key)
	}
}

func objectFeature(key string) Feature {
	switch key {
	case "mcpservers":
		return CallMCP
	case "urlcontext":
		return FetchURL
	case "websearchoptions":
		return BrowseWeb
	default:
		return None
	}
}

func (w *walker) textFeature(at place, text string) Feature {
	parent, key := at.parent, at.key
	isLink := key == "imageurl" || key == "fileurl" || key == "fileuri" || key == "url" && (parent == "source" || parent == "imageurl")
	switch {
	case key == "type" && definesTool(w.provider, parent):
		return toolFeature(w.provider, text)
	case key == "type" && (text == "mcp_toolset" || strings.Contains(text, "_20") && release.MatchString(text)):
		return reachOf(text) // A tool, in a place that the API has gained since.
	case key == "filedata" && strings.HasPrefix(strings.ToLower(strings.TrimSpace(text)), "http"): // OpenRouter reads it.
		return FetchURL
	case key == "serverurl":
		return CallMCP
	case key == "alloweddomains" && parent == "networkpolicy":
		return FetchURL
	case isLink && !strings.HasPrefix(text, "data:") && (key != "fileuri" || !strings.HasPrefix(text, geminiFiles)):
		return FetchURL
	default:
		return None
	}
}

// fold makes one key of file_uri and fileUri, both of which Gemini accepts.
func fold(key string) string {
	return strings.ToLower(strings.ReplaceAll(key, "_", ""))
}
