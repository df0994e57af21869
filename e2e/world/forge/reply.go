package forge

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// moved is the address that a renamed repository's old name leads to.
type moved string

var answers200 = regexp.MustCompile(`^/graphql$|/reviews(/[0-9]+/events)?$`)

var namedRepository = regexp.MustCompile(`^/repos/[^/]+/[^/]+`)

func (c *call) withinRepo() string {
	return namedRepository.ReplaceAllString(c.req.URL.EscapedPath(), "")
}

// addressByID is the request's address, in the form that GitHub's links and redirects have.
func (c *call) addressByID(query url.Values) string {
	address := apiURL + c.withinRepo()
	if c.repo != nil {
		address = fmt.Sprintf("%s/repositories/%d%s", apiURL, c.repo.DatabaseID, c.withinRepo())
	}
	return strings.TrimSuffix(address+"?"+query.Encode(), "?")
}

func (c *call) reply(w http.ResponseWriter, result any, err error) {
	header, status, isGet := w.Header(), http.StatusOK, c.req.Method == http.MethodGet
	if err != nil {
		p := asProblem(err)
		if status = p.status; status == http.StatusNotFound {
			p.message = "Not Found"
		} else if p.message == ssoMessage {
			header.Set("X-Github-Sso", "required; url=https://"+GitHubHost+"/orgs/acme/sso")
		}
		result = object{"message": p.message, "status": strconv.Itoa(status)}
	} else if c.req.Method == http.MethodPost && !answers200.MatchString(c.req.URL.Path) {
		status = http.StatusCreated
	}
	var body []byte
	switch result := result.(type) {
	case nil:
		status = http.StatusNoContent
	case redirect:
		status = http.StatusFound
		header.Set("Location", string(result))
	case moved:
		if status = http.StatusTemporaryRedirect; isGet {
			status = http.StatusMovedPermanently
		}
		header.Set("Location", string(result))
		body = asJSON(header, object{"message": "Moved Permanently", "url": result})
	case []byte:
		body = result
	default:
		body = asJSON(header, c.page(header, result))
	}
	if etag := `W/"` + digest(body) + `"`; isGet && status == http.StatusOK {
		if header.Set("Etag", etag); c.req.Header.Get("If-None-Match") == etag {
			status, body = http.StatusNotModified, nil
		}
	}
	if c.viewer != nil {
		if c.charge(header, status == http.StatusNotModified); c.grant.Kind == Classic && status != http.StatusFound {
			header.Set("X-Oauth-Scopes", strings.Join(c.grant.scopes(), ", "))
		}
	}
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

func asJSON(header http.Header, value any) []byte {
	header.Set("Content-Type", "application/json; charset=utf-8")
	body, _ := json.Marshal(value) // It is made of JSON's own types.
	return append(body, '\n')
}

// page cuts the page that is asked for from a list, which may be in an object beside its total_count.
func (c *call) page(header http.Header, result any) any {
	if o, ok := result.(object); ok && o["total_count"] != nil {
		for name, member := range o {
			o[name] = c.page(header, member)
		}
	}
	items, isList := result.([]object)
	if !isList {
		return result
	}
	size, _ := strconv.Atoi(c.param("per_page"))
	number, _ := strconv.Atoi(c.param("page"))
	size, number = min(max(cmp.Or(size, 30), 1), 100), max(number, 1)
	last := (len(items) + size - 1) / size
	var links []string
	link := func(rel string, to int, when bool) {
		if query := c.req.URL.Query(); when {
			query.Set("page", strconv.Itoa(to))
			links = append(links, fmt.Sprintf("<%s>; rel=%q", c.addressByID(query), rel))
			header.Set("Link", strings.Join(links, ", "))
		}
	}
	link("prev", number-1, number > 1)
	link("next", number+1, number < last)
	link("last", last, number < last)
	link("first", 1, number > 1)
	return items[min((number-1)*size, len(items)):min(number*size, len(items))]
}
