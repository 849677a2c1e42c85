//go:build !linux

package history

func releasePages([]string) (stop func()) { return func() {} }
