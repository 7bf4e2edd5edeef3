//go:build !all

package testenv

const everyEngine = false
