// Package version says which build is running.
package version

import "runtime/debug"

// release is set by the linker in a build that has no repository to look at.
var release string

// String returns the version that Go derived from the repository or the module.
func String() string {
	if info, ok := debug.ReadBuildInfo(); release == "" && ok && info.Main.Version != "" {
		return info.Main.Version
	}
	if release == "" {
		return "(devel)"
	}
	return release
}
