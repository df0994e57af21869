package scaffold

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/v1alpha1"
)

// connect gives the sandbox the variables by which code finds the services: those that the
// project's own containers have for that, or else the usual ones.
func (d *drafter) connect(own []types.ServiceConfig) {
	for _, app := range own {
		for _, name := range slices.Sorted(maps.Keys(app.Environment)) {
			value := app.Environment[name]
			if value != nil && !strings.Contains(*value, unset) && !d.holdsSecret(name+"="+*value) && d.aboutAService(name, *value) {
				d.setEnv(name, *value)
			}
		}
	}
	for _, service := range d.services {
		found := slices.ContainsFunc(d.env, func(v profile.Variable) bool { return names(v.Value, service) })
		if name, address := connection(service); name != "" && !found {
			d.setEnv(name, address)
		}
	}
}

var serviceVariable = regexp.MustCompile(`^(DB|DATABASE|POSTGRES|POSTGRESQL|MYSQL|REDIS|MONGO|MONGODB)_|^PG[A-Z]+$`)

func (d *drafter) aboutAService(name, value string) bool {
	return slices.ContainsFunc(d.services, func(s v1alpha1.Service) bool { return serviceVariable.MatchString(name) || names(value, s) })
}

// names reports whether a value is a service's host, with or without a port, or a URL of it.
func names(value string, s v1alpha1.Service) bool {
	if address, err := url.Parse(value); err == nil && address.Host != "" {
		return address.Hostname() == s.Name
	}
	return strings.HasPrefix(value+":", s.Name+":")
}

// connection returns the variable that libraries read for a well-known server, and its value.
func connection(s v1alpha1.Service) (name, address string) {
	c := conversion{Service: s}
	at := func(scheme string, port int32, user, password, database string) string {
		u := url.URL{Scheme: scheme, Host: fmt.Sprintf("%s:%d", s.Name, cmp.Or(append(s.Ports, port)...)), Path: database}
		if password != "" {
			u.User = url.UserPassword(user, password)
		} else if user != "" {
			u.User = url.User(user)
		}
		return u.String()
	}
	switch imageName(s.Image) {
	case "postgres", "postgis", "pgvector", "timescaledb":
		user := cmp.Or(c.variable("POSTGRES_USER"), "postgres")
		return "DATABASE_URL", at("postgresql", 5432, user, c.variable("POSTGRES_PASSWORD"), cmp.Or(c.variable("POSTGRES_DB"), user))
	case "mysql", "mariadb":
		setting := func(name string) string { return cmp.Or(c.variable("MYSQL_"+name), c.variable("MARIADB_"+name)) }
		return "DATABASE_URL", at("mysql", 3306, cmp.Or(setting("USER"), "root"), cmp.Or(setting("PASSWORD"), setting("ROOT_PASSWORD")), setting("DATABASE"))
	case "redis", "valkey":
		return "REDIS_URL", at("redis", 6379, "", "", "")
	case "mongo":
		return "MONGODB_URI", at("mongodb", 27017, c.variable("MONGO_INITDB_ROOT_USERNAME"), c.variable("MONGO_INITDB_ROOT_PASSWORD"), "")
	}
	return "", ""
}

// imageName is the last part of an image's repository.
func imageName(image string) string {
	image, _, _ = strings.Cut(image, "@")
	name, _, _ := strings.Cut(path.Base(image), ":")
	return name
}
