//go:build unix

package cluster

import (
	"errors"
	"net"
	"syscall"
)

const canPeek = true

// isQuiet reports whether an idle socket has nothing to read. If it has, the other end is closing it.
func isQuiet(socket net.Conn) (quiet bool) {
	raw, err := socket.(syscall.Conn).SyscallConn()
	if err != nil {
		return false
	}
	err = raw.Control(func(fd uintptr) {
		_, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK) // Go's sockets do not block
		quiet = errors.Is(err, syscall.EAGAIN)
	})
	return quiet && err == nil
}
