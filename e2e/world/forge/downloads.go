package forge

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// sign returns an address on ObjectsHost at which anyone can download content.
func (f *Forge) sign(name string, content []byte) string {
	signature := strings.ToLower(rand.Text())
	f.signed[signature] = content
	return "https://" + ObjectsHost + "/download/" + name + "?signature=" + signature
}

func digest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

// addLFS stores content as an LFS object and returns its pointer file.
func (r *repository) addLFS(content string) string {
	oid := digest([]byte(content))
	r.lfs[oid] = []byte(content)
	return fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", oid, len(content))
}

type lfsBatch struct {
	Operation string `json:"operation,omitempty"`
	Objects   []struct {
		OID     string               `json:"oid"`
		Size    int64                `json:"size"`
		Actions map[string]lfsAction `json:"actions,omitempty"`
		Error   *lfsError            `json:"error,omitempty"`
	} `json:"objects"`
}

type lfsAction struct {
	Href string `json:"href"`
}

type lfsError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (s *session) serveBatch(w http.ResponseWriter, req *http.Request, r *repository) {
	var batch lfsBatch
	if err := json.NewDecoder(req.Body).Decode(&batch); err != nil {
		refuseGit(w, invalid("read the batch: %v", err))
		return
	}
	upload := batch.Operation == "upload"
	if upload {
		if _, _, err := s.admit(req, r.NameWithOwner, true); err != nil {
			refuseGit(w, err)
			return
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
	if fault := r.fault(OnLFS, ""); fault != nil {
		w.WriteHeader(fault.Status)
		_ = json.NewEncoder(w).Encode(lfsError{fault.Status, fault.Message})
		return
	}
	for i := range batch.Objects {
		o := &batch.Objects[i]
		switch content, ok := r.lfs[o.OID]; {
		case upload:
			ticket := s.issue("", Grant{Login: s.grant.Login, Repos: []string{r.NameWithOwner}})
			o.Actions = map[string]lfsAction{"upload": {"https://" + ObjectsHost + "/upload/" + r.NameWithOwner + "?signature=" + ticket}}
		case ok:
			o.Actions = map[string]lfsAction{"download": {s.sign(o.OID, content)}}
		default:
			o.Error = &lfsError{http.StatusNotFound, "Object does not exist on the server"}
		}
	}
	batch.Operation = ""
	_ = json.NewEncoder(w).Encode(batch)
}

// download adapts a function that runs under the git host's lock, for whoever the request or its token parameter names.
func (f *Forge) download(serve func(*session, http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		if token := req.URL.Query().Get("token"); token != "" {
			req.Header.Set("Authorization", "token "+token)
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		s, err := f.authenticate(req)
		if err == nil {
			err = serve(s, w, req)
		}
		if err != nil {
			refuseGit(w, err)
		}
	}
}

// inRepo is download for a path that starts with a repository's name.
func (f *Forge) inRepo(serve func(*session, *repository, http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return f.download(func(s *session, w http.ResponseWriter, req *http.Request) error {
		r, err := s.repository(req.PathValue("owner") + "/" + req.PathValue("repo"))
		if err != nil {
			return err
		}
		return serve(s, r, w, req)
	})
}

func (f *Forge) objects() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /download/", func(w http.ResponseWriter, req *http.Request) {
		f.mu.Lock()
		content, ok := f.signed[req.URL.Query().Get("signature")]
		f.mu.Unlock()
		if !ok {
			http.Error(w, "bad signature", http.StatusForbidden)
			return
		}
		_, _ = w.Write(content)
	})
	mux.HandleFunc("PUT /upload/{repo...}", func(w http.ResponseWriter, req *http.Request) {
		content, err := io.ReadAll(req.Body)
		f.mu.Lock()
		defer f.mu.Unlock()
		s := &session{Forge: f, grant: f.tokens[req.URL.Query().Get("signature")]}
		r := f.repos[key(req.PathValue("repo"))]
		if err != nil || r == nil || s.mayWrite(r) != nil {
			http.Error(w, "bad signature", http.StatusForbidden)
			return
		}
		r.addLFS(string(content))
		s.obeyed(r, "lfs-upload", digest(content))
	})
	return mux
}

// web is github.com: git, and the pages that redirect to downloads.
func (f *Forge) web() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/", f.serveGit)
	mux.Handle("GET /{owner}/{repo}", f.inRepo(func(_ *session, r *repository, w http.ResponseWriter, _ *http.Request) error {
		_, err := fmt.Fprintf(w, "%s: %s\n", r.NameWithOwner, r.Description)
		return err
	}))
	mux.Handle("GET /{owner}/{repo}/archive/{file...}", f.inRepo(func(s *session, r *repository, w http.ResponseWriter, req *http.Request) error {
		for _, format := range []string{"tar.gz", "zip"} {
			if revision, ok := strings.CutSuffix(req.PathValue("file"), "."+format); ok {
				http.Redirect(w, req, r.archiveURL(s, format, revision), http.StatusFound)
				return nil
			}
		}
		return notFound("Not Found")
	}))
	mux.Handle("GET /{owner}/{repo}/releases/download/{tag}/{name}", f.inRepo(func(s *session, r *repository, w http.ResponseWriter, req *http.Request) error {
		rel, name := r.release(req.PathValue("tag")), req.PathValue("name")
		if rel == nil || rel.assets[name] == nil {
			return notFound("Not Found")
		}
		http.Redirect(w, req, s.sign(name, rel.assets[name]), http.StatusFound)
		return nil
	}))
	return mux
}

// tokenQuery is the query string that makes an address of a private repository work for anyone.
func (r *repository) tokenQuery(s *session) string {
	if !r.IsPrivate {
		return ""
	}
	return "?token=" + r.TempCloneToken(s)
}

func (r *repository) archiveURL(s *session, format, revision string) string {
	return "https://" + CodeloadHost + "/" + r.NameWithOwner + "/" + format + "/" + cmp.Or(revision, "HEAD") + r.tokenQuery(s)
}

func (f *Forge) codeload() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{owner}/{repo}/{format}/{ref...}", f.inRepo(func(_ *session, r *repository, w http.ResponseWriter, req *http.Request) error {
		oid, err := r.resolve(req.PathValue("ref"))
		if err != nil {
			return err
		}
		archive, err := r.output(nil, "archive", "--format="+req.PathValue("format"), "--prefix="+r.Name+"/", oid)
		if err == nil {
			_, err = w.Write(archive)
		}
		return err
	}))
	return mux
}

func (f *Forge) raw() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{owner}/{repo}/{ref}/{path...}", f.inRepo(func(_ *session, r *repository, w http.ResponseWriter, req *http.Request) error {
		content, err := r.read(req.PathValue("ref"), req.PathValue("path"))
		if err == nil {
			_, err = w.Write(content)
		}
		return err
	}))
	return mux
}
