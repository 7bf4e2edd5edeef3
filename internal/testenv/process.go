package testenv

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// A Process is a server that a test started.
type Process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Start runs cmd in the background until the test ends, and shows the end of its output if the test fails.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{cmd: cmd, log: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	log, err := os.Create(p.log)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = log.Close() }()
	cmd.Stdout, cmd.Stderr = log, log
	// A test that times out runs no cleanup.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		t.Fatalf("%s: %v", cmd, err)
	}
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		if log := p.Log(); t.Failed() && log != "" {
			t.Logf("%s printed:\n%s", cmd, log[max(0, len(log)-4000):])
		}
	})
	return p
}

// Await waits until url answers with no server error.
func (p *Process) Await(t testing.TB, url string) {
	t.Helper()
	Eventually(t, url+" answers", func() bool {
		if !p.Alive() {
			t.Fatalf("%s exited: %v", p.cmd, p.cmd.ProcessState)
		}
		reply, err := http.Get(url)
		if err != nil {
			return false
		}
		_ = reply.Body.Close()
		return reply.StatusCode < http.StatusInternalServerError
	})
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log returns all that the process has printed.
func (p *Process) Log() string {
	log, _ := os.ReadFile(p.log)
	return string(log)
}

// Alive reports whether the process is still running.
func (p *Process) Alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Kill ends the process as kill -9 does, and waits for it.
func (p *Process) Kill() { p.signal(syscall.SIGKILL) }

// Stop sends SIGTERM, waits, and returns the exit status.
func (p *Process) Stop() int {
	p.signal(syscall.SIGTERM)
	return p.cmd.ProcessState.ExitCode()
}

func (p *Process) signal(signal syscall.Signal) {
	_ = p.cmd.Process.Signal(signal) // Fails only when the process has already gone.
	<-p.exited
}

// Eventually polls until done is true. Its two minutes are patience with a busy machine, not a speed test.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
