// Package clamd scans filexfer's uploads with ClamAV's daemon.
//
// A file that clamd has not read whole is rejected, never taken for clean. But
// clamd must say when that happens, so set these in clamd.conf:
//
//	AlertExceedsMax yes
//	StreamMaxLength 2047M
//	MaxFileSize 2047M
//	MaxScanSize 2047M
//
// Without the first, clamd answers "OK" for content past MaxFileSize, MaxScanSize or
// MaxRecursion. The sizes may be lower, but keep MaxScanSize at or below MaxFileSize.
// Otherwise clamd cuts a zip's entry short at MaxFileSize, and still answers "OK".
package clamd
