//go:build !linux

package host

func askEthtool(string) driverInfo { return driverInfo{} }
