package testdb

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// patience bounds a wait for a process. It is long because a loaded machine is not a failure.
const patience = 2 * time.Minute

// Process is a child process that cannot outlive this one.
type Process struct {
	cmd     *exec.Cmd
	logFile string
	exited  chan struct{}
	// toldToEnd is set by any signal but SIGHUP.
	toldToEnd atomic.Bool
}

// StartProcess starts cmd with its output appended to logFile. If this program dies first, the
// process gets the signal orphaned. It has its own process group, so Ctrl-C does not reach it.
func StartProcess(cmd *exec.Cmd, logFile string, orphaned syscall.Signal) (*Process, error) {
	log, err := os.OpenFile(logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	callOff, err := afterDeath(`kill -"$1" "$2"`, strconv.Itoa(int(orphaned)), strconv.Itoa(cmd.Process.Pid))
	if err != nil {
		_ = cmd.Process.Signal(orphaned)
		_ = cmd.Wait()
		return nil, err
	}
	p := &Process{cmd: cmd, logFile: logFile, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // End reports the outcome
		callOff()
		close(p.exited)
	}()
	return p, nil
}

// afterDeath has a shell run script when this program ends, however it ends, unless it is called
// off. The shell waits on a pipe that only this program holds open.
func afterDeath(script string, args ...string) (callOff func(), err error) {
	shell := exec.Command("/bin/sh", append([]string{"-c", "read -r _; " + script, "sh"}, args...)...)
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := shell.StdinPipe(); err != nil {
		return nil, err
	}
	if err := shell.Start(); err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() {
		_ = shell.Process.Kill()
		_ = shell.Wait()
	}), nil
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited is closed once the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Died reports whether the process has ended without being told to.
func (p *Process) Died() bool {
	select {
	case <-p.exited:
		return !p.toldToEnd.Load()
	default:
		return false
	}
}

// Log is all that the process has printed.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.logFile)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// Await polls until ready returns nil. It gives up when the process ends.
func (p *Process) Await(ready func() error) error {
	deadline := time.After(patience)
	for {
		err := ready()
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return fmt.Errorf("%s ended (%s):\n%s", p.cmd.Path, p.cmd.ProcessState, p.Log())
		case <-deadline:
			return fmt.Errorf("%s is not ready after %s: %w\n%s", p.cmd.Path, patience, err, p.Log())
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// AwaitListener waits until a TCP address takes connections.
func (p *Process) AwaitListener(addr string) error {
	return p.Await(func() error { return dial(addr) })
}

func dial(addr string) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	return conn.Close()
}

// Signal sends a signal to the process.
func (p *Process) Signal(signal syscall.Signal) error {
	if signal != syscall.SIGHUP {
		p.toldToEnd.Store(true)
	}
	return p.cmd.Process.Signal(signal)
}

// Freeze stops the process until a SIGCONT. It waits, because threads run on for a moment after the signal.
func (p *Process) Freeze() error {
	if err := p.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	_, err := syscall.Wait4(p.PID(), nil, syscall.WUNTRACED, nil)
	return err
}

// End sends a signal and waits for the process to end, killing it if it will not.
func (p *Process) End(signal syscall.Signal) *os.ProcessState {
	_ = p.Signal(signal) // it may have ended already
	select {
	case <-p.exited:
	case <-time.After(patience):
		_ = p.Signal(syscall.SIGQUIT) // a Go program logs where it hung
		time.Sleep(time.Second)
		_ = p.cmd.Process.Kill()
		<-p.exited
	}
	return p.cmd.ProcessState
}
