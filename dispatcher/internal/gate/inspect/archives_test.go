package inspect

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"

	"github.com/andybalholm/brotli"
	"github.com/dsnet/compress/bzip2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/ulikunitz/xz"
	"github.com/ulikunitz/xz/lzma"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type file struct {
	name string
	data []byte
}

func compressed(format string, data []byte) []byte {
	var out bytes.Buffer
	var w io.WriteCloser
	switch format {
	case "gz":
		w = gzip.NewWriter(&out)
	case "bz2":
		w = must(bzip2.NewWriter(&out, nil))
	case "xz":
		w = must(xz.WriterConfig{DictCap: 1 << 12}.NewWriter(&out))
	case "Z":
		return dotZ(data)
	case "lzma":
		w = must(lzma.WriterConfig{DictCap: 1 << 16}.NewWriter(&out))
	case "lzma2":
		w = must(lzma.Writer2Config{DictCap: 1 << 12}.NewWriter2(&out))
	case "zst":
		w = must(zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<17)))
	case "lz4":
		w = lz4.NewWriter(&out)
	case "br":
		w = brotli.NewWriterLevel(&out, 2)
	}
	must(w.Write(data))
	must(0, w.Close())
	return out.Bytes()
}

// dotZ writes the format of compress(1), and clears the table whenever it is full.
func dotZ(data []byte) []byte {
	out, table, width := []byte("\x1f\x9d\x90"), map[string]int{}, 9
	var group [18]byte
	count := 0
	put := func(code int, ends bool) {
		for i, bits := 0, code<<(count*width%8); i < 3; i, bits = i+1, bits>>8 {
			group[count*width/8+i] |= byte(bits)
		}
		if count++; count == 8 || ends {
			out, group, count = append(out, group[:width]...), [18]byte{}, 0
		}
	}
	for len(data) > 0 {
		code, size := int(data[0]), 1
		for ; size < len(data) && table[string(data[:size+1])] != 0; size++ {
			code = table[string(data[:size+1])]
		}
		next := 257 + len(table)
		widens := next == 1<<width && width < 16 && size < len(data)
		if put(code, widens); widens {
			width++
		}
		if table[string(data[:min(size+1, len(data))])] = next; next == 1<<16 {
			put(256, true)
			table, width = map[string]int{}, 9
		}
		data = data[size:]
	}
	return append(out, group[:(count*width+7)/8]...)
}

func zipOf(header zip.FileHeader, comment string, files ...file) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, f := range files {
		own := header
		own.Name = f.name
		must(must(w.CreateHeader(&own)).Write(f.data))
	}
	must(0, w.SetComment(comment))
	must(0, w.Close())
	return out.Bytes()
}

func deflatedZip(files ...file) []byte {
	return zipOf(zip.FileHeader{Method: zip.Deflate}, "", files...)
}

func tarOf(files ...file) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, f := range files {
		must(0, w.WriteHeader(&tar.Header{Name: f.name, Size: int64(len(f.data))}))
		must(w.Write(f.data))
	}
	must(0, w.Close())
	return out.Bytes()
}

func le32(n uint32) []byte { return binary.LittleEndian.AppendUint32(nil, n) }

// sevenZipOf writes one file named "a", in LZMA2, with the given checksum.
func sevenZipOf(data []byte, sum uint32) []byte {
	number := func(n int) []byte { return binary.LittleEndian.AppendUint64([]byte{0xff}, uint64(n)) }
	packed := compressed("lzma2", data)
	header := slices.Concat(
		[]byte{0x01, 0x04, 0x06, 0, 1, 0x09}, number(len(packed)), []byte{0}, // One packed stream.
		[]byte{0x07, 0x0b, 1, 0, 1, 0x21, 0x21, 1, 0, 0x0c}, number(len(data)), []byte{0}, // One folder, with one coder.
		[]byte{0x08, 0x0a, 1}, le32(sum), []byte{0, 0},
		[]byte{0x05, 1, 0x11, 5, 0, 'a', 0, 0, 0, 0, 0}, // One name.
	)
	start := slices.Concat(number(len(packed))[1:], number(len(header))[1:], le32(crc32.ChecksumIEEE(header)))
	return slices.Concat([]byte("7z\xbc\xaf\x27\x1c\x00\x04"), le32(crc32.ChecksumIEEE(start)), start, packed, header)
}

// rarOf writes one stored file named "a" in RAR 5.
func rarOf(data []byte) []byte { return rarVolume(data, 0) }

// rarVolume is the first of several if more is 1.
func rarVolume(data []byte, more byte) []byte {
	block := func(fields ...[]byte) []byte {
		body := slices.Concat(fields...)
		body = append([]byte{byte(len(body))}, body...)
		return append(le32(crc32.ChecksumIEEE(body)), body...)
	}
	size := binary.AppendUvarint(nil, uint64(len(data)))
	return slices.Concat([]byte("Rar!\x1a\x07\x01\x00"), block([]byte{1, 0, more}),
		block([]byte{2, 2 | more<<4}, size, []byte{4}, size, []byte{0}, le32(crc32.ChecksumIEEE(data)), []byte{0, 1, 1, 'a'}), data, block([]byte{5, 0, more}))
}
