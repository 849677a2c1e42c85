package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// urlFile holds the URL of the folder's server. It counts only while that server has it locked, so
// one that was killed leaves no false lead.
const urlFile = "server.url"

// publishURL must be called with the folder claimed.
func publishURL(dir, url string, cleanup *closers) error {
	file, err := os.Create(filepath.Join(dir, urlFile))
	if err != nil {
		return err
	}
	cleanup.add(file.Close)
	if _, err := file.WriteString(url); err != nil {
		return err
	}
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX)
}

// runningConsole returns the URL of the folder's server, without a trailing slash, or "" if none runs.
func runningConsole(dir string) string {
	file, err := os.Open(filepath.Join(dir, urlFile))
	if err != nil {
		return ""
	}
	defer file.Close()
	if syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil {
		return ""
	}
	url, _ := io.ReadAll(file) // without it, paths are printed
	return string(url)
}

func announce(stdout io.Writer, url string) { fmt.Fprintf(stdout, "servescope is ready at %s\n", url) }
