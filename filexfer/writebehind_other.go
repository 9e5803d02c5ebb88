//go:build !linux || !(amd64 || arm64)

package filexfer

import "os"

// writingBehind leaves all the work to Sync.
func writingBehind(file *os.File) syncedFile { return file }
