package s3store_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/filexfer/s3store"
)

func TestParseURL(t *testing.T) {
	for raw, want := range map[string]s3store.Location{
		"https://s3.example.com/files":          {Endpoint: "https://s3.example.com", Bucket: "files"},
		"  HTTPS://S3.Example.com/files/  ":     {Endpoint: "https://s3.example.com", Bucket: "files"},
		"https://s3.example.com//files//":       {Endpoint: "https://s3.example.com", Bucket: "files"},
		"http://[::1]:9000/my.files/Prod/eu_1/": {Endpoint: "http://[::1]:9000", Bucket: "my.files", Prefix: "Prod/eu_1"},
	} {
		got, err := s3store.ParseURL(raw)
		require.NoError(t, err, raw)
		assert.Equal(t, want, got, raw)
	}
}

func TestParseURLNamesTheFaultAndNoSecret(t *testing.T) {
	const site = "https://s3.example.com"
	for raw, want := range map[string]string{
		"":                     "http(s)://endpoint/bucket",
		"s3://files":           "http(s)://endpoint/bucket",
		"s3.example.com/files": "http(s)://endpoint/bucket",
		"http:///files":        "http(s)://endpoint/bucket",
		"http://key:hunter2/x": "http(s)://endpoint/bucket",

		"https://key:hunter2@s3.example.com/files":    "no credentials",
		"https://key:12/hunter2@s3.example.com/files": "no credentials",

		site + "/":                                  "name the bucket",
		site + ":99999/files":                       "port",
		site + "/files?secret=hunter2":              "no query",
		site + "/Files":                             "lower-case",
		site + "/files/../hunter2":                  "prefix",
		site + "/files/a//b":                        "prefix",
		site + "/files/a b":                         "prefix",
		site + "/files/" + strings.Repeat("a", 513): "prefix",
	} {
		_, err := s3store.ParseURL(raw)
		require.ErrorContains(t, err, want, raw)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
