//go:build !unix

package cli

// keepFilesPrivate leaves new files to the permissions that their directory passes on.
func keepFilesPrivate() {}
