//go:build !unix

package cluster

import "net"

// Without a look at an idle socket, every request goes through http.Transport.
const canPeek = false

func isQuiet(net.Conn) bool { return false }
