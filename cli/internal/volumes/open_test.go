//go:build e2e

package volumes

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func sh(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// hostDisk is a file system of its own with that much room, for a folder of volumes.
func hostDisk(t *testing.T, room int64) disk {
	dir, err := os.MkdirTemp("/var/tmp", "cage-volumes-")
	must(t, err)
	host := disk(filepath.Join(dir, "host"))
	t.Cleanup(func() { must(t, host.remove()); must(t, os.RemoveAll(dir)) })
	must(t, os.WriteFile(host.image(), nil, 0o600))
	must(t, os.Truncate(host.image(), 8<<30))
	sh(t, dir, "mkfs.ext4 -q -m 0 -b 4096 -E lazy_journal_init=1 host.img")
	must(t, host.mount())
	must(t, host.allow(room))
	return host
}

const (
	oddFiles = `mkdir -m 777 pvc-1; cd pvc-1; mkdir -m 0 closed; echo work >closed/file; ln closed/file hard; ln -s /nowhere soft; mkfifo pipe
		truncate -s 5G sparse; head -c 8M /dev/urandom >$'odd\nname'; chown -h 1000:999 hard soft; touch -d 2001-02-03 hard`
	listing = `cd pvc-1; find . -mindepth 1 -name lost+found -prune -o -printf '%p %y %m %U:%G %n %l %T@\n' | sort; cat hard; sha256sum odd*; stat -c %s sparse`
)

func TestAMoveLosesNothingWhereverItStopped(t *testing.T) {
	copied := func(t *testing.T, d disk) { must(t, d.copyToDraft()) }
	committed := func(t *testing.T, d disk) { copied(t, d); must(t, os.Rename(string(d), string(d)+movedSuffix)) }
	for name, interrupted := range map[string]func(*testing.T, disk){
		"before it began": func(*testing.T, disk) {},
		"while formatting": func(t *testing.T, d disk) {
			must(t, os.WriteFile(d.draft().image(), []byte("half"), 0o600))
		},
		"while copying": func(t *testing.T, d disk) {
			must(t, d.draft().create(""))
			must(t, d.draft().allow(8<<20)) // A newer mkfs takes 2 MiB for itself.
			sh(t, string(d.draft()), "echo half >hard")
		},
		"after the copy":   copied,
		"after the commit": committed,
		"while removing the folder": func(t *testing.T, d disk) {
			committed(t, d)
			must(t, os.Rename(d.draft().image(), d.image()))
			must(t, os.Remove(string(d)+movedSuffix+"/hard"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := string(hostDisk(t, 4<<30))
			d := disk(filepath.Join(dir, "pvc-1"))
			t.Cleanup(func() { must(t, d.remove()) })
			sh(t, dir, oddFiles)
			want := sh(t, dir, listing)
			interrupted(t, d)
			must(t, Open(dir))
			if got := sh(t, dir, listing); got != want || !d.mounted() {
				t.Errorf("mounted: %t, with:\n%s\nwant:\n%s", d.mounted(), got, want)
			}
			if left := sh(t, dir, "echo pvc*"); left != "pvc-1 pvc-1.img\n" {
				t.Errorf("the folder holds %s", left)
			}
		})
	}
}

func TestAFolderStaysWhenItsCopyDoesNotFit(t *testing.T) {
	dir := string(hostDisk(t, hostReserve+12<<20))
	sh(t, dir, oddFiles)
	want := sh(t, dir, listing)
	must(t, Open(dir))
	if got, left := sh(t, dir, listing), sh(t, dir, "echo pvc*"); got != want || left != "pvc-1\n" {
		t.Errorf("the folder holds %s with:\n%s\nwant:\n%s", left, got, want)
	}
}

func TestVolumesStopAtTheirSizeAndLeaveTheHostRoom(t *testing.T) {
	dir := string(hostDisk(t, hostReserve+200<<20))
	l := newLimits(dir)
	open := func(name string, size int64) disk {
		d := disk(filepath.Join(dir, name))
		must(t, d.create(""))
		t.Cleanup(func() { must(t, d.remove()) })
		must(t, l.set(d, size))
		return d
	}
	fill := func(d disk) int64 {
		if out := sh(t, string(d), "! head -c 300M /dev/zero >>filler"); !strings.Contains(out, "No space left") {
			t.Fatalf("filling %s gave %q", d, out)
		}
		u, err := d.usage()
		must(t, err)
		must(t, l.enforce())
		return u.blocks >> 20
	}
	small := open("pvc-small", 16<<20)
	if got := fill(small); got != 15 {
		t.Errorf("a volume of 16 MiB took %d", got)
	}
	must(t, l.set(small, 32<<20))
	if got := fill(small); got != 31 {
		t.Errorf("grown to 32 MiB, it took %d", got)
	}
	if got := fill(open("pvc-large", 20<<30)); got < 100 || got > 168 {
		t.Errorf("a volume took %d MiB of the 168 that the host could spare", got)
	}
}
