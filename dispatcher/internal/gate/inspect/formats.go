package inspect

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"compress/bzip2"
	"errors"
	"hash/crc32"
	"io"
	"regexp"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/bodgit/sevenzip"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
	"github.com/nwaples/rardecode/v2"
	"github.com/pierrec/lz4/v4"
	"github.com/ulikunitz/xz/lzma"
)

// maxWindow bounds the memory of one decompressor. It is what xz -9 needs.
const maxWindow = 64 << 20

var errEncrypted = errors.New("encrypted")

// visitor takes one entry, and says whether to go on. A compressed stream is one entry without a name.
type visitor func(name string, open func() (io.ReadCloser, error)) bool

type format struct {
	name    string
	entries func(r *io.SectionReader, visit visitor) error
	// stored lists, once entries has run, where entries lie in the archive uncompressed.
	stored []span
	// guessed is set for a format known only by a file's name, where damage means a wrong guess.
	guessed bool
}

var (
	bzip2Magic = regexp.MustCompile(`^BZh[1-9]1AY&SY`)
	tarMagic   = regexp.MustCompile(`^ustar(\x0000|  \x00)`)
)

// identify returns nil for content that is not an archive. It goes by the
// content wherever a format allows that, since a file can have any name.
func identify(name string, c content) (*format, error) {
	const tarMagicAt = 257
	data, err := c.slice(0, 512)
	if err != nil {
		return nil, err
	}
	switch head := string(data); {
	case len(head) > tarMagicAt && tarMagic.MatchString(head[tarMagicAt:]):
		f := &format{name: "tar"}
		f.entries = f.tarEntries
		return f, nil
	case strings.HasPrefix(head, "PK\x03\x04"), strings.HasPrefix(head, "PK\x07\x08PK"):
		f := &format{name: "zip"}
		f.entries = f.zipEntries
		return f, nil
	case strings.HasPrefix(head, "7z\xbc\xaf\x27\x1c"):
		return &format{name: "7z", entries: sevenZipEntries}, nil
	case strings.HasPrefix(head, "Rar!\x1a\x07"):
		return &format{name: "rar", entries: rarEntries}, nil
	case strings.HasPrefix(head, "\x1f\x8b\x08"):
		return stream("gzip", func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }), nil
	case bzip2Magic.MatchString(head):
		return stream("bzip2", func(r io.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil }), nil
	case strings.HasPrefix(head, "\xfd7zXZ\x00"):
		return stream("xz", func(r io.Reader) (io.Reader, error) { return xz.NewReader(r, maxWindow) }), nil
	case strings.HasPrefix(head, "\x28\xb5\x2f\xfd"):
		return stream("zstd", func(r io.Reader) (io.Reader, error) { // Without concurrency it needs no Close.
			return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(maxWindow))
		}), nil
	case strings.HasPrefix(head, "\x04\x22\x4d\x18"):
		return stream("lz4", func(r io.Reader) (io.Reader, error) { return lz4.NewReader(r), nil }), nil
	case compressMagic(head):
		return stream("compress", newCompressReader), nil
	case strings.HasPrefix(head, "\x5d\x00\x00"): // That is only its usual settings, since it has no magic.
		f := stream("lzma", func(r io.Reader) (io.Reader, error) {
			return lzma.ReaderConfig{DictCap: maxWindow}.NewReader(bufio.NewReader(r))
		})
		f.guessed = !strings.HasSuffix(name, ".lzma")
		return f, nil
	case strings.HasPrefix(head, "LZIP\x01"), strings.HasPrefix(head, "MSCF\x00\x00\x00\x00"):
		return &format{name: "lzip or cabinet", entries: func(*io.SectionReader, visitor) error { return errors.ErrUnsupported }}, nil
	case strings.HasSuffix(name, ".br"):
		f := stream("brotli", func(r io.Reader) (io.Reader, error) { return brotli.NewReader(r), nil })
		f.guessed = true
		return f, nil
	}
	return nil, nil
}

func stream(name string, open func(io.Reader) (io.Reader, error)) *format {
	return &format{name: name, entries: func(packed *io.SectionReader, visit visitor) error {
		r, err := open(packed)
		if err == nil {
			visit("", opened(r))
		}
		return err
	}}
}

func opened(r io.Reader) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) { return io.NopCloser(r), nil }
}

func (f *format) tarEntries(r *io.SectionReader, visit visitor) error {
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if err != nil {
			return endOfEntries(err)
		}
		start, _ := r.Seek(0, io.SeekCurrent) // A section can always tell.
		if !visit(header.Name, opened(archive)) {
			return nil
		}
		end, _ := r.Seek(0, io.SeekCurrent)
		f.stored = append(f.stored, span{start, end})
	}
}

func rarEntries(r *io.SectionReader, visit visitor) error {
	archive, err := rardecode.NewReader(r, rardecode.MaxDictionarySize(maxWindow))
	if err != nil {
		return err
	}
	for {
		header, err := archive.Next()
		if err != nil {
			return endOfEntries(err)
		}
		if header.Encrypted {
			return errEncrypted
		}
		if !visit(header.Name, opened(archive)) {
			return nil
		}
	}
}

func endOfEntries(err error) error {
	if err == io.EOF { //nolint:errorlint // Only a bare EOF is a clean end.
		return nil
	}
	return err
}

func (f *format) zipEntries(r *io.SectionReader, visit visitor) error {
	const encryptedFlag, bzip2Method = 1, 12
	archive, err := zip.NewReader(r, r.Size())
	if err != nil {
		return err
	}
	archive.RegisterDecompressor(bzip2Method, func(r io.Reader) io.ReadCloser { return io.NopCloser(bzip2.NewReader(r)) })
	archive.RegisterDecompressor(zstd.ZipMethodWinZip, zstd.ZipDecompressor(zstd.WithDecoderMaxWindow(maxWindow)))
	for _, file := range archive.File {
		open := file.Open
		if file.Flags&encryptedFlag != 0 {
			open = func() (io.ReadCloser, error) { return nil, errEncrypted }
		} else if start, err := file.DataOffset(); err == nil && isStored(file) {
			f.stored = append(f.stored, span{start, start + int64(file.CompressedSize64)})
		}
		if !visit(file.Name, open) {
			break
		}
	}
	return nil
}

func isStored(file *zip.File) bool {
	return file.Method == zip.Store && file.CompressedSize64 == file.UncompressedSize64 && !strings.HasSuffix(file.Name, "/")
}

func sevenZipEntries(r *io.SectionReader, visit visitor) error {
	archive, err := sevenzip.NewReader(r, r.Size())
	if err != nil {
		return err
	}
	for _, file := range archive.File {
		if !visit(file.Name, func() (io.ReadCloser, error) { return openChecked(file) }) {
			break
		}
	}
	return nil
}

func isEncrypted(err error) bool {
	var sevenZip *sevenzip.ReadError
	return errors.Is(err, errEncrypted) || errors.Is(err, rardecode.ErrArchiveEncrypted) ||
		errors.Is(err, rardecode.ErrArchivedFileEncrypted) || errors.As(err, &sevenZip) && sevenZip.Encrypted
}

// openChecked compares checksums, which the library leaves to its caller. An
// entry that is encrypted but not compressed would otherwise pass as noise.
func openChecked(file *sevenzip.File) (io.ReadCloser, error) {
	r, err := file.Open()
	if err != nil {
		return nil, err
	}
	return &checkedReader{ReadCloser: r, want: file.CRC32}, nil
}

type checkedReader struct {
	io.ReadCloser
	sum, want uint32
}

func (c *checkedReader) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	c.sum = crc32.Update(c.sum, crc32.IEEETable, p[:n])
	if errors.Is(err, io.EOF) && c.want != 0 && c.sum != c.want { // Zero means that the archive gives none.
		err = zip.ErrChecksum
	}
	return n, err
}
