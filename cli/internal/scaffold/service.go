package scaffold

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"k8s.io/apimachinery/pkg/api/resource"

	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/v1alpha1"
)

var (
	// official matches Docker's official images, by a short name or under any host, and gives the name and the tag.
	official = regexp.MustCompile(`^(?:[^/]*\.[^/]*/|(?:.*/)?library/)?(postgres|redis)(:[^@]*)?(@.*)?$`)
	// PostgreSQL's image moved its data with version 18.
	before18 = regexp.MustCompile(`^:(9|1[0-7])\b`)
)

// conversion turns one compose service into one of cage's.
type conversion struct {
	v1alpha1.Service
	from types.ServiceConfig
	// lost is what it could not keep.
	lost []string
}

func (d *drafter) importService(file, name string, from types.ServiceConfig, keys []string) {
	what := fmt.Sprintf("%s: service %q", file, name)
	unfit := func(text string) bool { return strings.Contains(text, unset) || d.holdsSecret(text) }
	switch {
	case from.Build != nil:
		d.leave("%s: it is built from source; run it from the workspace, give it an image, or set engine: true", what)
		return
	case slices.Contains(strings.Fields("adminer pgadmin4 pgweb phpmyadmin mongo-express redisinsight traefik caddy"), imageName(from.Image)):
		d.leave("%s: it is a console or a proxy for people, which tests do not need", what)
		return
	case len(from.Profiles) > 0:
		d.leave("%s: it belongs to a profile, so compose does not start it either", what)
		return
	case slices.ContainsFunc(slices.Concat([]string{from.Image}, from.Entrypoint, from.Command), unfit):
		d.leave("%s: its image or command holds a secret, or needs a variable from your environment", what)
		return
	}
	c := conversion{from: from, Service: v1alpha1.Service{
		Name: strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(name)), Image: from.Image, Command: from.Entrypoint, Args: from.Command,
	}}
	if c.Name != name {
		c.lose("its name, which is now %s", c.Name)
	}
	for _, variable := range slices.Sorted(maps.Keys(from.Environment)) {
		if value := from.Environment[variable]; value == nil || unfit(*value) {
			c.lose("%s (a secret, or from your environment)", variable)
		} else {
			c.Env = append(c.Env, profile.Variable{Name: variable, Value: *value})
		}
	}
	c.ports()
	c.volumes()
	c.limits()
	c.user()
	carried := []string{"image", "entrypoint", "command", "environment", "ports", "expose", "volumes", "user", "cpus", "mem_limit", "deploy"}
	c.lost = append(c.lost, slices.DeleteFunc(keys, func(key string) bool { return slices.Contains(carried, key) || strings.HasPrefix(key, "x-") })...)
	if d.try(what, func(next *draft) { next.services = append(next.services, c.Service) }) && len(c.lost) > 0 {
		d.leave("%s: %s", what, strings.Join(c.lost, "; "))
	}
}

func (c *conversion) lose(format string, args ...any) {
	c.lost = append(c.lost, fmt.Sprintf(format, args...))
}

func (c *conversion) ports() {
	listens := func(port string) {
		number, err := strconv.ParseUint(strings.TrimSuffix(port, "/tcp"), 10, 16)
		if err != nil || strings.Contains(port, unset) {
			c.lose("a port that is not one fixed TCP port")
		} else if !slices.Contains(c.Ports, int32(number)) {
			c.Ports = append(c.Ports, int32(number))
		}
	}
	for _, port := range c.from.Ports {
		target := strconv.Itoa(int(port.Target))
		if listens(target + "/" + cmp.Or(port.Protocol, "tcp")); !slices.Contains([]string{"", target, unset}, port.Published) {
			c.lose("port %s (use %s:%s)", port.Published, c.Name, target)
		}
	}
	for _, port := range c.from.Expose {
		listens(port)
	}
	c.lost = slices.Compact(c.lost)
}

func (c *conversion) volumes() {
	for _, volume := range c.from.Volumes {
		target := strings.TrimSuffix(volume.Target, "/")
		// A database's own folder is mounted to keep its data, not to bring files in.
		ownData := official.MatchString(c.Image) && slices.Contains([]string{"/data", "/var/lib/postgresql", "/var/lib/postgresql/data"}, target)
		switch {
		case ownData:
		case volume.Type == types.VolumeTypeVolume && !volume.ReadOnly && volume.Source != unset:
			c.Data = append(c.Data, target)
		default:
			c.lose("the mount at %s", target)
		}
	}
}

func (c *conversion) limits() {
	cpus, memory := c.from.CPUS, c.from.MemLimit
	if deploy := c.from.Deploy; deploy != nil {
		if limits := deploy.Resources.Limits; limits != nil {
			cpus, memory = cmp.Or(limits.NanoCPUs.Value(), cpus), cmp.Or(limits.MemoryBytes, memory)
		}
		if deploy.Replicas != nil || deploy.Resources.Reservations != nil {
			c.lose("deploy's replicas and reservations")
		}
	}
	if cpus > 0 && fmt.Sprint(cpus) != unset {
		c.Resources.Limits.CPU = resource.NewMilliQuantity(int64(cpus*1000+0.5), resource.DecimalSI)
	}
	if memory > 0 && fmt.Sprint(int64(memory)) != unset {
		c.Resources.Limits.Memory = resource.NewQuantity(int64(memory), resource.BinarySI)
	}
}

// user also sets up the official images, whose entrypoints skip what needs root when they do not have it.
func (c *conversion) user() {
	name, _, _ := strings.Cut(c.from.User, ":")
	if id, err := strconv.ParseInt(name, 10, 32); err == nil && id > 0 && name != unset {
		c.User = new(int32(id))
	} else if name != "" && !official.MatchString(c.Image) {
		c.lose("its user, which must be a number other than 0")
	}
	image := official.FindStringSubmatch(c.Image)
	switch {
	case image == nil && c.User == nil:
		c.lose("root (it runs as user 999, which its image may not suit)")
	case image == nil:
	case image[1] == "redis":
		if c.serves("6379", "--port", "/data"); len(c.Command)+len(c.Args) == 0 {
			c.Args = []string{"redis-server", "--appendonly", "yes"} // A pod may end before a snapshot.
		}
	default:
		if c.User == nil && strings.Contains(image[2], "alpine") {
			c.User = new(int32(70))
		}
		folder := "/var/lib/postgresql"
		if before18.MatchString(image[2]) {
			folder += "/data"
		}
		c.serves(cmp.Or(c.variable("PGPORT"), "5432"), "-p", folder)
		c.Env = slices.DeleteFunc(c.Env, func(v profile.Variable) bool { return v.Name == "PGDATA" })
		if c.variable("POSTGRES_PASSWORD") == "" && c.variable("POSTGRES_HOST_AUTH_METHOD") == "" {
			// It would not start otherwise, and only the sandbox can reach it.
			c.Env = slices.DeleteFunc(c.Env, func(v profile.Variable) bool { return v.Name == "POSTGRES_PASSWORD_FILE" })
			c.Env = append(c.Env, profile.Variable{Name: "POSTGRES_HOST_AUTH_METHOD", Value: "trust"})
		}
	}
}

// serves gives a database its folder, and its port unless the file named one: the usual, or the one after flag.
func (c *conversion) serves(port, flag, folder string) {
	c.Data = append(c.Data, folder)
	if i := slices.Index(c.Args, flag); i >= 0 && i+1 < len(c.Args) {
		port = c.Args[i+1]
	}
	if number, err := strconv.ParseUint(port, 10, 16); err == nil && len(c.Ports) == 0 {
		c.Ports = []int32{int32(number)}
	}
}

func (c *conversion) variable(name string) string {
	if i := slices.IndexFunc(c.Env, func(v profile.Variable) bool { return v.Name == name }); i >= 0 {
		return c.Env[i].Value
	}
	return ""
}
