package inspect

import (
	"bufio"
	"errors"
	"io"
	"slices"
)

// The format of compress(1), whose files end in .Z. It is not the LZW that package compress/lzw reads.
const (
	firstWidth, widest = 9, 16
	// With blockMode, clearCode starts the table afresh.
	blockMode, clearCode = 0x80, 256
)

func compressMagic(head string) bool {
	return len(head) > 2 && head[:2] == "\x1f\x9d" && head[2]&^blockMode >= firstWidth && head[2]&^blockMode <= widest
}

// phrase is an earlier one and one more byte.
type phrase struct {
	earlier uint16
	last    byte
}

type compressReader struct {
	r            io.Reader
	clears       bool
	width, limit int
	table        []phrase
	// previous is the last code, or -1, and initial the first byte of its phrase.
	previous int
	initial  byte
	out      []byte
}

func newCompressReader(r io.Reader) (io.Reader, error) {
	var header [3]byte
	_, err := io.ReadFull(r, header[:])
	z := &compressReader{r: bufio.NewReader(r), clears: header[2]&blockMode != 0, limit: int(header[2] &^ blockMode)}
	z.clear()
	return z, err
}

func (z *compressReader) clear() {
	z.width, z.previous = firstWidth, -1
	if z.table = append(z.table[:0], make([]phrase, clearCode)...); z.clears {
		z.table = append(z.table, phrase{})
	}
}

func (z *compressReader) Read(p []byte) (int, error) {
	for len(z.out) == 0 {
		if err := z.readGroup(); err != nil {
			return 0, err
		}
	}
	n := copy(p, z.out)
	z.out = z.out[n:]
	return n, nil
}

// readGroup decodes eight codes. When their width changes, the rest of the group is padding.
func (z *compressReader) readGroup() error {
	var group [widest + 2]byte
	size, err := io.ReadFull(z.r, group[:z.width])
	if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	for bit, width := 0, z.width; bit+width <= 8*size && width == z.width; bit += width {
		code := (int(group[bit/8]) | int(group[bit/8+1])<<8 | int(group[bit/8+2])<<16) >> (bit % 8) & (1<<width - 1)
		if z.clears && code == clearCode {
			z.clear()
			break
		}
		if code > len(z.table) || code == len(z.table) && z.previous < 0 {
			return errors.New("a code is not in the table")
		}
		z.expand(code)
	}
	return nil
}

func (z *compressReader) expand(code int) {
	start, link := len(z.out), code
	if code == len(z.table) { // It is the phrase that this very code adds.
		z.out, link = append(z.out, z.initial), z.previous
	}
	for ; link >= clearCode; link = int(z.table[link].earlier) {
		z.out = append(z.out, z.table[link].last)
	}
	z.initial, z.out = byte(link), append(z.out, byte(link))
	slices.Reverse(z.out[start:])
	if z.previous >= 0 && len(z.table) < 1<<z.limit {
		z.table = append(z.table, phrase{uint16(z.previous), z.initial})
	}
	if z.previous = code; len(z.table) == 1<<z.width && z.width < z.limit {
		z.width++
	}
}
