package dial

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"testing"
)

func TestAllThatIsWrittenArrivesInOrder(t *testing.T) {
	near, far := net.Pipe()
	defer near.Close()
	conn, random := &batching{Conn: near}, rand.NewChaCha8([32]byte{})
	for range 100 {
		var writes [][]byte
		for range 1 + random.Uint64()%20 {
			p := make([]byte, []int{1, fullRecord - 1, fullRecord, fullRecord, 9 * fullRecord}[random.Uint64()%5])
			_, _ = random.Read(p) // It never fails.
			writes = append(writes, p)
		}
		want, written := bytes.Join(writes, nil), make(chan error, 1)
		go func() {
			_, err := new(net.Buffers(writes)).WriteTo(conn)
			written <- err
		}()
		got := make([]byte, len(want))
		if _, err := io.ReadFull(far, got); err != nil || <-written != nil || !bytes.Equal(got, want) {
			t.Fatalf("%d bytes did not arrive whole: %v", len(want), err)
		}
	}
	far.Close()
	_, _ = conn.Write(make([]byte, fullRecord)) // It is only held.
	if _, err := conn.Write([]byte("x")); err == nil {
		t.Error("a write to a closed connection succeeded")
	}
}

func TestCloseSendsWhatIsHeld(t *testing.T) {
	near, far := net.Pipe()
	conn := &batching{Conn: near}
	go func() {
		_, _ = conn.Write(make([]byte, fullRecord)) // The other side counts it.
		conn.Close()
	}()
	if got, err := io.ReadAll(far); len(got) != fullRecord || err != nil {
		t.Errorf("%d bytes arrived: %v", len(got), err)
	}
}
