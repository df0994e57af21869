package sites

import (
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// AssetHost is where GitHub sends a client for a release's file.
const AssetHost = "release-assets.githubusercontent.com"

// Files serves folders that hold HOST/PATH. A path that is a folder too has its page in the file "index".
type Files struct {
	mu   sync.Mutex
	dirs []string
}

func (f *Files) Add(dir string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Contains(f.dirs, dir) {
		f.dirs = append(f.dirs, dir)
	}
}

// find returns the first folder's version of a name, or "".
func (f *Files) find(name string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, dir := range f.dirs {
		file := filepath.Join(dir, path.Clean("/"+name))
		if _, err := os.Stat(file); err == nil {
			return file
		}
	}
	return ""
}

func (f *Files) HasHost(name string) bool {
	return name == AssetHost || (name != "" && f.find(name) != "")
}

// Before serves the files of host, and passes on the requests that it has none for.
func (f *Files) Before(host string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := host + r.URL.Path
		if host == AssetHost {
			name = "github.com" + r.URL.Path
		}
		file := f.find(name + "/index")
		if file == "" {
			file = f.find(name)
		}
		switch info, err := os.Stat(file); {
		case err != nil || info.IsDir():
			next.ServeHTTP(w, r)
		case host == "github.com" && strings.Contains(name, "/releases/download/"):
			signed := "?jwt=" + strings.Repeat("0", 800) // As long as GitHub's.
			http.Redirect(w, r, "https://"+AssetHost+r.URL.EscapedPath()+signed, http.StatusFound)
		default:
			content, _ := os.Open(file) // A nil file fails the request.
			defer content.Close()
			http.ServeContent(w, r, file, info.ModTime(), content)
		}
	})
}
