package filexfer

import (
	"fmt"
	"strings"
)

// terms is a contract as it is published, under x-contract.
type terms struct {
	Class            string   `json:"class"`
	Opaque           bool     `json:"opaque"`
	Types            []string `json:"types"`
	MaxSize          int64    `json:"max_size"`
	MaxChunks        int64    `json:"max_chunks"`
	AllowEmpty       bool     `json:"allow_empty"`
	RequiredMetadata []string `json:"required_metadata"`
	UploadTTLSeconds float64  `json:"upload_ttl_seconds"`
	// Mode is "sync" or "async".
	Mode         string  `json:"mode"`
	Scanned      bool    `json:"scanned"`
	NoScanReason *string `json:"no_scan_reason"`
	Disposition  string  `json:"disposition"`
	Public       bool    `json:"public"`
	// RetentionSeconds is null for objects that stay until they are deleted.
	RetentionSeconds *float64 `json:"retention_seconds"`
}

func (c *Contract) terms() terms {
	t := terms{
		Class: c.Class, Opaque: c.Opaque, Types: append([]string{}, c.Types...),
		MaxSize: c.MaxSize, MaxChunks: c.maxSegments(), AllowEmpty: c.AllowEmpty,
		RequiredMetadata: append([]string{}, c.RequiredMetadata...), UploadTTLSeconds: c.UploadTTL.Seconds(),
		Mode: "sync", Scanned: c.Scanner != nil, NoScanReason: orNull(c.NoScanReason),
		Disposition: disposition(c.Inline, ""), Public: c.Public, RetentionSeconds: orNull(max(c.Retention, 0).Seconds()),
	}
	if c.Async {
		t.Mode = "async"
	}
	return t
}

// String says the same for people.
func (t terms) String() string {
	var lines []string
	say := func(when bool, format string, args ...any) {
		if when {
			lines = append(lines, "- "+fmt.Sprintf(format, args...))
		}
	}
	say(t.Opaque, "Any content is admitted, and served as %s.", opaqueType)
	say(!t.Opaque, "These types are admitted, judged by content alone: %s.", strings.Join(t.Types, ", "))
	say(t.AllowEmpty, "A file has from 0 to %d bytes.", t.MaxSize)
	say(!t.AllowEmpty, "A file has from 1 to %d bytes.", t.MaxSize)
	say(len(t.RequiredMetadata) > 0, "Required metadata: %s.", strings.Join(t.RequiredMetadata, ", "))
	say(true, "size counts the bytes stored, sha256 covers the whole file, and filename is a label only. What is absent is null. An empty filename or sha256 is refused.")
	say(true, "An upload expires %v seconds after its creation. One that has ended answers for 24 hours more.", t.UploadTTLSeconds)
	say(t.Mode == "sync", "The class is synchronous: an object can be read from the answer to its last byte.")
	say(t.Mode == "async", "The class is asynchronous: an object can be read once its upload's availability is \"available\".")
	say(true, "One id names the upload, every retry of it, and the object.")
	say(true, "An upload counts towards any storage limit of its project: in full once its length is known, and otherwise as it grows. One that would pass the limit gets 413 storage_quota_exceeded, and keeps what was confirmed.")
	say(t.Scanned, "Files are scanned for malware before anyone can read them.")
	if t.NoScanReason != nil {
		say(true, "Files are not scanned for malware: %s", *t.NoScanReason)
	}
	say(t.Public, "Objects are public: anyone who knows an id can read it.")
	say(t.RetentionSeconds == nil, "Objects are kept until they are deleted.")
	if t.RetentionSeconds != nil {
		say(true, "Objects are kept for %v seconds.", *t.RetentionSeconds)
	}
	return strings.Join(lines, "\n")
}
