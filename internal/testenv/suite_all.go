//go:build all

package testenv

// everyEngine makes a missing engine fail make test-all.
const everyEngine = true
