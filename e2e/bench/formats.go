package bench

import (
	"cmp"
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// format is a kind of credential, as a peer's rule describes it.
type format struct {
	name, vendor string
	parts        []part
}

// part is one value of a credential.
type part struct {
	expression string
	// public is set for an ID, a user or an address.
	public bool
}

// noSecret matches the names of gitleaks' rules for what is public, and for what has no format.
var noSecret = regexp.MustCompile(`-id$|-pub(lic)?-|^generic-`)

// gitleaksFormats reads that program's rules. Those that go by a file's name are left out.
func gitleaksFormats(module string) (formats []format, err error) {
	var set struct {
		Rules []struct {
			ID, Regex, Path string
			Keywords        []string
		}
	}
	document, err := os.ReadFile(filepath.Join(module, "config/gitleaks.toml"))
	err = errors.Join(err, toml.Unmarshal(document, &set))
	for _, r := range set.Rules {
		if r.Path == "" && len(r.Keywords) > 0 && !noSecret.MatchString(r.ID) {
			formats = append(formats, format{r.ID, r.Keywords[0], []part{{expression: r.Regex}}})
		}
	}
	return formats, err
}

// truffleHogFormats reads the expressions in that program's detectors, which are Go.
func truffleHogFormats(module string) (formats []format, err error) {
	shared, err := declarations(filepath.Join(module, "pkg/common"))
	root := filepath.Join(module, "pkg/detectors")
	return formats, errors.Join(err, filepath.WalkDir(root, func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || dir == root {
			return err
		}
		own, err := declarations(dir)
		if f := detectorFormat(strings.TrimPrefix(dir, root+"/"), append(own, shared...), len(own)); len(f.parts) > 0 {
			formats = append(formats, f)
		}
		return err
	}))
}

type declaration struct {
	name  string
	value ast.Expr
}

// declarations lists a package's variables and constants, and as "Keywords" the first text in a method of that name.
func declarations(dir string) (all []declaration, err error) {
	names, _ := filepath.Glob(filepath.Join(dir, "*.go")) // The pattern is valid.
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		ast.Inspect(file, func(node ast.Node) bool {
			switch n := node.(type) {
			case *ast.ValueSpec:
				for i, value := range n.Values {
					all = append(all, declaration{n.Names[i].Name, value})
				}
			case *ast.FuncDecl:
				for inner := range ast.Preorder(n) {
					if text, ok := inner.(*ast.BasicLit); ok && n.Name.Name == "Keywords" {
						all = append(all, declaration{"Keywords", text})
					}
				}
				return false
			}
			return true
		})
	}
	return all, nil
}

var publicPart = regexp.MustCompile(`(?i)(id|user(name)?|mail|url|domain|host|org|name|account|endpoint|region|server|instance)(pat(tern)?|regex)?$`)

// detectorFormat takes its parts from the first own declarations.
func detectorFormat(name string, all []declaration, own int) format {
	f := format{name: name}
	var text func(ast.Expr) string
	named := func(name string) string {
		if i := slices.IndexFunc(all, func(d declaration) bool { return d.name == name }); i >= 0 {
			return text(all[i].value)
		}
		return ""
	}
	text = func(expr ast.Expr) string {
		switch e := expr.(type) {
		case *ast.BasicLit:
			value, _ := strconv.Unquote(e.Value) // A number is no text.
			return value
		case *ast.BinaryExpr:
			return text(e.X) + text(e.Y)
		case *ast.Ident:
			return named(e.Name)
		case *ast.SelectorExpr:
			return named(e.Sel.Name)
		case *ast.CallExpr:
			if function, ok := e.Fun.(*ast.SelectorExpr); ok && function.Sel.Name == "PrefixRegex" {
				if list, ok := e.Args[0].(*ast.CompositeLit); ok {
					f.vendor = cmp.Or(f.vendor, text(list.Elts[0]))
				}
			}
		}
		return ""
	}
	for _, d := range all[:own] {
		if call, ok := d.value.(*ast.CallExpr); ok {
			if function, ok := call.Fun.(*ast.SelectorExpr); ok && function.Sel.Name == "MustCompile" {
				f.parts = append(f.parts, part{text(call.Args[0]), publicPart.MatchString(d.name)})
			}
		}
	}
	f.vendor = cmp.Or(f.vendor, named("Keywords"))
	return f
}

// urlFormats are connection URLs with a password.
func urlFormats() (formats []format) {
	for scheme := range strings.FieldsSeq("postgres postgresql mysql mariadb mongodb mongodb[+]srv redis rediss amqp amqps nats mssql sqlserver " +
		"clickhouse neo4j[+]s cassandra ldaps smtp ftp sftp ssh https jdbc:postgresql postgresql[+]asyncpg") {
		expression := scheme + `://[a-z]{4,8}:[A-Za-z0-9]{10,24}(?:%21|%40|-|_)?[A-Za-z0-9]{2}@db[0-9][.]acme[.]com:[1-9][0-9]{3}/app`
		formats = append(formats, format{name: scheme, parts: []part{{expression: expression}}})
	}
	return formats
}
