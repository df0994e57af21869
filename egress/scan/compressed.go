package scan

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
)

// openCost is charged as expansion for each attempt at a stream, so that input
// made of nothing but headers also runs into the limit.
const openCost = 4 << 10

// openWork is no more than the shortest whole stream pays for.
const openWork = 1 << 10

const gzipMagic = "\x1f\x8b\x08"

// zlibMagic is the length of the shortest magic.
const zlibMagic = 2

// opener starts to decode a stream.
type opener func(*bufio.Reader, *windows) (io.ReadCloser, error)

// format is a compressed stream that announces itself, wherever it stands.
type format struct {
	magic string
	// starts looks closer at data[at:], which begins with magic.
	starts func(data []byte, at int) bool
	open   opener
	// readsOn is how far past the end of a stream its reader may have read.
	readsOn int
	// work is what opening one costs beyond openWork.
	work int
}

func formats() []format {
	always := func([]byte, int) bool { return true }
	all := []format{
		{magic: gzipMagic, starts: startsGzip, open: openGzip},
		{magic: "\x28\xb5\x2f\xfd", starts: startsZstd, open: openZstd},
		{magic: "PK\x03\x04", starts: startsZipEntry, open: openZipEntry},
		{magic: "\xfd7zXZ\x00", starts: always, open: openXZ, readsOn: 16 << 10, work: 4 << 10},
	}
	// Its first three letters alone turn up in any long stretch of base64. Each reader takes megabytes, and cannot be used again.
	for _, level := range "123456789" {
		all = append(all, format{magic: "BZh" + string(level) + "1AY&SY", starts: always, open: openBzip2, work: 64 << 10})
	}
	for _, magic := range []string{"\x78\x01", "\x78\x5e", "\x78\x9c", "\x78\xda"} {
		all = append(all, format{magic: magic, starts: startsZlib, open: openZlib})
	}
	return all
}

func startsGzip(data []byte, at int) bool {
	const reservedFlags = 0xe0
	return at+3 < len(data) && data[at+3]&reservedFlags == 0
}

func startsZstd(data []byte, at int) bool {
	const maxBlock, maxWindow = 128 << 10, 1 << 31
	var h zstd.Header
	return h.Decode(data[at:]) == nil && h.DictionaryID == 0 && h.WindowSize <= maxWindow && h.FrameContentSize < 1<<40 &&
		h.FirstBlock.OK && h.FirstBlock.CompressedSize <= maxBlock && h.FirstBlock.DecompressedSize <= maxBlock
}

// startsZlib wants the start of a value or of a part, since two bytes of magic turn up everywhere.
func startsZlib(data []byte, at int) bool {
	return at == 0 || bytes.IndexByte([]byte("\n\"= "), data[at-1]) >= 0
}

// zipHeader is the fixed part of the header before each entry of a zip file.
const zipHeader = 30

// startsZipEntry wants a deflated entry. A stored one is in plain view.
func startsZipEntry(data []byte, at int) bool {
	const deflated = 8
	return at+zipHeader <= len(data) && binary.LittleEndian.Uint16(data[at+8:]) == deflated
}

func openZipEntry(r *bufio.Reader, w *windows) (io.ReadCloser, error) {
	header, err := r.Peek(zipHeader)
	if err != nil {
		return nil, err
	}
	entry := &zipEntry{packed: r, stated: binary.LittleEndian.Uint32(header[14:])}
	name, extra := binary.LittleEndian.Uint16(header[26:]), binary.LittleEndian.Uint16(header[28:])
	if _, err := r.Discard(zipHeader + int(name) + int(extra)); err != nil {
		return nil, err
	}
	entry.ReadCloser, err = openFlate(r, w)
	return entry, err
}

// zipEntry ends well only if its checksum is right. Deflate has none of its own.
type zipEntry struct {
	io.ReadCloser
	packed      *bufio.Reader
	stated, sum uint32
}

func (z *zipEntry) Read(p []byte) (int, error) {
	n, err := z.ReadCloser.Read(p)
	if z.sum = crc32.Update(z.sum, crc32.IEEETable, p[:n]); errors.Is(err, io.EOF) && z.sum != z.stated {
		// An entry that was streamed has it after the data, perhaps behind a signature.
		if after, _ := z.packed.Peek(8); !bytes.Contains(after, binary.LittleEndian.AppendUint32(nil, z.sum)) {
			err = errors.New("the zip entry's checksum is wrong")
		}
	}
	return n, err
}

// gzipMembers ends exactly where the last member does. A gzip.Reader alone takes what follows for damage.
type gzipMembers struct {
	borrowed[*gzip.Reader]
	packed *bufio.Reader
}

func (g gzipMembers) Read(p []byte) (int, error) {
	g.decoder.Multistream(false)
	n, err := g.decoder.Read(p)
	if errors.Is(err, io.EOF) {
		if next, _ := g.packed.Peek(len(gzipMagic)); string(next) == gzipMagic {
			err = g.decoder.Reset(g.packed)
		}
	}
	return n, err
}

func openBzip2(r *bufio.Reader, _ *windows) (io.ReadCloser, error) {
	return io.NopCloser(bzip2.NewReader(r)), nil
}

// embedded searches a stream that was recognised by its magic. That may be
// chance, so damage only ends the stream. It returns the offset up to which
// the bytes are known to be the stream's.
func (s *search) embedded(v view, at int, f *format) (found []match, end int) {
	s.spend(openWork + f.work)
	found, used, err := s.unpack(v, v.from(at), f.open, envelope{})
	if errors.Is(err, zstd.ErrMagicMismatch) { // What follows the last frame is not another.
		used, err = used-len(f.magic), nil
	}
	found = enclose(found, at, min(at+used, len(v.data)))
	if err == nil {
		return found, at + used - f.readsOn
	}
	for i := range found {
		found[i].damaged = true
	}
	return found, at
}

// enclose gives matches from within a stream the span of that stream.
func enclose(found []match, start, end int) []match {
	for i := range found {
		found[i].Start, found[i].End, found[i].origin, found[i].damaged = start, end, fromStream, false
	}
	return found
}

// unpack decodes r, which lies in v, and searches the result. It says how much of r it used.
func (s *search) unpack(v view, r io.Reader, open opener, inner envelope) (found []match, used int, err error) {
	if err := s.expand(openCost); err != nil {
		return nil, 0, err
	}
	packed := bufio.NewReader(meter{r, func(n int) error { used += n; return nil }})
	unpacked, err := open(packed, &s.windows)
	if err == nil {
		defer unpacked.Close()
		if v.nesting < s.limits.MaxNesting {
			found, err = s.stream(meter{unpacked, s.expand}, view{layers: v.layers, nesting: v.nesting + 1}, inner)
		} else if _, err = io.CopyN(io.Discard, meter{unpacked, s.expand}, windowOverlap); err == nil || errors.Is(err, io.EOF) {
			s.fail(fmt.Errorf("%w: it is compressed more than %d times over", ErrExpansion, s.limits.MaxNesting))
		}
	}
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, xz.ErrMemlimit) {
		s.fail(fmt.Errorf("%w: it needs a compression window of more than %s", ErrExpansion, mebibytes(int64(s.limits.MaxWindow))))
	}
	used -= packed.Buffered()
	if err != nil { // These bytes will be tried again as the start of other streams.
		_ = s.expand(used)
	}
	return found, used, err
}

// expand accounts for n more bytes of decompression.
func (s *search) expand(n int) error {
	if s.expanded += int64(n); s.expanded > s.limits.MaxExpanded {
		s.fail(fmt.Errorf("%w: the limit is %s after decompression", ErrExpansion, mebibytes(s.limits.MaxExpanded)))
	}
	s.fail(s.ctx.Err())
	return s.err
}
