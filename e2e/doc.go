// Package e2e tests the built program from outside, as its users and operators meet it:
// real clients, a secured cluster, crashes, floods and the installed packages.
package e2e
