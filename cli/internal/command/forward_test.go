package command

import (
	"net"
	"testing"
)

func TestAForwardedPortHasANameOfItsOwn(t *testing.T) {
	for ip, want := range map[string]bool{"127.0.0.1": true, "::1": true, "::": true, "0.0.0.0": true, "127.0.0.2": false, "192.0.2.1": false} {
		if address, ok := ownAddress("fix-1a", &net.TCPAddr{IP: net.ParseIP(ip), Port: 3000}); ok != want || address != "http://fix-1a.localhost:3000" {
			t.Errorf("a listener on %s has the address %s: %t", ip, address, ok)
		}
	}
}
