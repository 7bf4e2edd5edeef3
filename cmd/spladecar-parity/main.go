// Command spladecar-parity is spladecar's parity command alone. It is pure Go, so any CI can build and run it.
package main

import (
	"os"

	"spladecar/internal/cli"
)

func main() { os.Exit(cli.ParityMain()) }
