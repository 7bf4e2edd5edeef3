package server

import (
	"net"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/jsonedit"
)

// publishing gives every node in a _nodes/http reply the address by which the client reached us.
// A client that sniffs would otherwise go straight to the nodes, where its searches by meaning fail.
func publishing(reply []byte, r *http.Request) []byte {
	address := r.Host
	if _, _, err := net.SplitHostPort(address); err != nil && r.TLS != nil {
		address += ":443"
	} else if err != nil {
		address += ":80"
	}
	var edits []jsonedit.Edit
	eachMember(reply, func(name string) bool { return name == "publish_address" }, func(_ string, value jsontext.Value, offset int) {
		edits = append(edits, jsonedit.Edit{Start: offset, End: offset + len(value), Text: jsonedit.AppendString(nil, address)})
	})
	return jsonedit.Apply(reply, edits)
}
