// Package theme holds the colours and base styles that the web page and the HTML report share.
package theme

import _ "embed"

// CSS follows the reader's choice of light or dark, and loads nothing.
//
//go:embed theme.css
var CSS string
