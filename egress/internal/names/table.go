// Package names answers the agent's DNS queries without asking anyone, so a
// query carries nothing out. Each name gets an address of its own, by which a
// redirected connection is traced back to the name.
package names

import (
	"container/list"
	"encoding/binary"
	"hash/fnv"
	"net/netip"
	"strings"
	"sync"
)

const (
	// The addresses come from 28.18.0.0/15, and the firewall keeps them in the pod. They must look public, since
	// Gemini CLI reads no page whose host has a reserved one. That block is a closed network's, with no site to hide.
	firstAddress = 28<<24 | 18<<16
	addresses    = 1 << 17
	// capacity is how many names are remembered; the least recently used goes first.
	capacity = 8192
)

// Synthetic reports whether addr is in the range that a Table hands out.
func Synthetic(addr netip.Addr) bool {
	return addr.Is4() && binary.BigEndian.Uint32(addr.AsSlice())&^(addresses-1) == firstAddress
}

// Table remembers which name each address stands for. It is safe for concurrent use.
type Table struct {
	search []string

	mu     sync.Mutex
	recent list.List // Of *entry, the newest first.
	byName map[string]*list.Element
	byAddr map[netip.Addr]*list.Element
}

type entry struct {
	name string
	// asked keeps the letter case of the latest query, without which a secret in it could not be recognised.
	asked string
	addr  netip.Addr
}

// NewTable returns an empty Table for a pod whose resolver has these search domains.
func NewTable(search []string) *Table {
	t := &Table{byName: map[string]*list.Element{}, byAddr: map[netip.Addr]*list.Element{}}
	for _, domain := range search {
		t.search = append(t.search, "."+fold(domain))
	}
	return t
}

// Address returns the address of a valid ASCII name. It derives from the name, so
// that an address cached across a restart is unlikely to stand for another.
func (t *Table) Address(asked string) netip.Addr {
	name := fold(asked)
	t.mu.Lock()
	defer t.mu.Unlock()
	if known, ok := t.byName[name]; ok {
		t.recent.MoveToFront(known)
		known.Value.(*entry).asked = asked
		return known.Value.(*entry).addr
	}
	if t.recent.Len() == capacity {
		oldest := t.recent.Remove(t.recent.Back()).(*entry)
		delete(t.byName, oldest.name)
		delete(t.byAddr, oldest.addr)
	}
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(name)) // A hash's Write cannot fail.
	for slot := hash.Sum32(); ; slot++ {
		addr := netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, firstAddress|slot%addresses)))
		if _, taken := t.byAddr[addr]; !taken {
			added := t.recent.PushFront(&entry{name, asked, addr})
			t.byName[name], t.byAddr[addr] = added, added
			return addr
		}
	}
}

// Names returns what the client that was given addr may have meant, the likeliest
// first, or nothing for an address that the table does not hold.
func (t *Table) Names(addr netip.Addr) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	known, ok := t.byAddr[addr]
	if !ok {
		return nil
	}
	t.recent.MoveToFront(known)
	return t.meanings(known.Value.(*entry).name)
}

// Asked returns the name of addr as it was written in the query, or "".
func (t *Table) Asked(addr netip.Addr) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if known, ok := t.byAddr[addr]; ok {
		return known.Value.(*entry).asked
	}
	return ""
}

func fold(name string) string {
	return strings.ToLower(strings.Trim(name, "."))
}

// meanings undoes the search list. A pod's resolver tries a name with a search
// domain appended first, and here every name has an answer, so it tries no other.
func (t *Table) meanings(name string) []string {
	for _, suffix := range t.search {
		if short, ok := strings.CutSuffix(name, suffix); ok {
			return []string{short, name}
		}
	}
	return []string{name}
}
