package wire

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// Prefixes of the refs that the dispatcher mirrors.
const (
	Heads = "refs/heads/"
	Tags  = "refs/tags/"
)

// offered leaves out certificates, whose text would not be scanned. It has push-options for
// the dispatcher's own, and delete-refs so that a deletion gets a reason from the rules.
const offered = "report-status delete-refs side-band-64k quiet atomic ofs-delta push-options object-format=sha1 agent=cage"

// ErrObjectFormat means that the repository does not name its objects by SHA-1.
var ErrObjectFormat = errors.New("the repository's object format is not SHA-1")

// Refs maps full ref names to their tips.
type Refs map[string]ID

// Tip returns a ref's tip, or Zero.
func (r Refs) Tip(name string) ID {
	if id, ok := r[name]; ok {
		return id
	}
	return Zero
}

// Advertisement is a server's answer to a client that wants to push.
type Advertisement struct {
	// Refs holds branches and tags only.
	Refs         Refs
	Capabilities []string
}

// skipBanner reads the service line and its flush, which version 2 may leave out, and returns the line after.
func skipBanner(r io.Reader) (string, error) {
	line, err := readLine(r)
	if err == nil && strings.HasPrefix(line, "# service=") {
		if err = eachLine(r, func(string) error { return nil }); err == nil {
			line, err = readLine(r)
		}
	}
	return line, err
}

// ReadAdvertisement reads the reply to info/refs?service=git-receive-pack.
func ReadAdvertisement(r io.Reader) (Advertisement, error) {
	first, err := skipBanner(r)
	if err != nil {
		return Advertisement{}, err
	}
	first, capabilities, _ := strings.Cut(first, "\x00")
	ad := Advertisement{Refs: Refs{}, Capabilities: strings.Fields(capabilities)}
	if slices.Contains(ad.Capabilities, "object-format=sha256") {
		return Advertisement{}, ErrObjectFormat
	}
	add := func(line string) error {
		tip, name, _ := strings.Cut(line, " ")
		if !strings.HasPrefix(name, Heads) && !strings.HasPrefix(name, Tags) || strings.HasSuffix(name, "^{}") {
			return nil
		}
		ad.Refs[name], err = ParseID(tip)
		return err
	}
	if err := errors.Join(add(first), eachLine(r, add)); err != nil {
		return Advertisement{}, err
	}
	return ad, nil
}

// Advertise is the dispatcher's own answer to a client that wants to push.
// The client also leaves out of its pack all that held reaches.
func Advertise(refs Refs, held ...ID) string {
	var b strings.Builder
	b.WriteString(packet("# service="+ReceivePack+"\n") + flush)
	if len(refs) == 0 {
		refs = Refs{"capabilities^{}": Zero}
	}
	capabilities := "\x00" + offered
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		b.WriteString(packet(fmt.Sprintf("%s %s%s\n", refs[name], name, capabilities)))
		capabilities = ""
	}
	for _, id := range held {
		b.WriteString(packet(string(id) + " .have\n"))
	}
	return b.String() + flush
}

// Head is what a server says of its default branch.
type Head struct {
	// Branch is empty if the server does not name it.
	Branch string
	// Tip is empty if the default branch has no commit.
	Tip ID
	// OwnTarget is the ref that the branch that was asked about stands for, if it is a symbolic ref.
	OwnTarget string
}

// ReadHead reads the start of the reply to info/refs?service=git-upload-pack.
// A server that speaks version 2 lists no refs there. Then query is the request
// to send it next, which asks about the branch own too, and ReadHeadListing reads the answer.
func ReadHead(r io.Reader, own string) (head Head, query string, err error) {
	first, err := skipBanner(r)
	if errors.Is(err, errFlush) {
		return Head{}, "", nil // An empty repository.
	}
	if err != nil {
		return Head{}, "", err
	}
	if first != "version 2" {
		return parseHead(strings.Split(strings.Replace(first, "\x00", " ", 1), " "), "symref=HEAD:"), "", nil
	}
	command, arguments := packet("command=ls-refs\n"), packet("symrefs\n")+packet("ref-prefix HEAD\n")+packet("ref-prefix "+Heads+own+"\n")
	err = eachLine(r, func(line string) error {
		switch name, value, _ := strings.Cut(line, "="); {
		case name == "ls-refs" && slices.Contains(strings.Fields(value), "unborn"):
			arguments += packet("unborn\n")
		case name == "object-format" && value == "sha256":
			command += packet(line + "\n")
		}
		return nil
	})
	const delimiter = "0001"
	return Head{}, command + delimiter + arguments + flush, err
}

// ReadHeadListing reads the answer to ReadHead's query.
func ReadHeadListing(r io.Reader, own string) (Head, error) {
	var head Head
	err := eachLine(r, func(line string) error {
		const target = "symref-target:"
		fields := strings.Split(line, " ")
		if head == (Head{}) {
			head = parseHead(fields, target)
		}
		if len(fields) > 2 && fields[1] == Heads+own && strings.HasPrefix(fields[2], target) {
			head.OwnTarget = fields[2][len(target):]
		}
		return nil
	})
	return head, err
}

// parseHead reads a tip, a ref name and attributes, of which the one with prefix names HEAD's target.
func parseHead(fields []string, prefix string) Head {
	var head Head
	if len(fields) < 2 || fields[1] != "HEAD" {
		return head
	}
	head.Tip, _ = ParseID(fields[0]) // "unborn" leaves it empty.
	for _, field := range fields[2:] {
		if branch, found := strings.CutPrefix(field, prefix+Heads); found {
			head.Branch = branch
		}
	}
	return head
}
