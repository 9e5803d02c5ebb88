package filexfer_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/biplane/biplane/filexfer"
)

type contract = filexfer.Contract

// build changes a sound configuration of one class, and returns what New says of it.
func build(t *testing.T, change func(*filexfer.Config)) error {
	cfg := filexfer.Config{
		Classes: []contract{{Class: "a", Types: []string{"image/png"}, MaxSize: 1, UploadTTL: time.Hour, NoScanReason: "Only images."}},
		Blobs:   hookedBlobs{}, Records: filexfer.NewMemoryStore(), LinkSecrets: []string{linkSecret},
	}
	change(&cfg)
	service, err := filexfer.New(t.Context(), cfg)
	if err == nil {
		service.Close()
	}
	return err
}

// unbuildable takes changes to a class, each with the fault that it must give.
type unbuildable []struct {
	fault  string
	change func(*contract)
}

func (table unbuildable) run(t *testing.T) {
	require.NoError(t, build(t, func(*filexfer.Config) {}))
	for i, tt := range table {
		err := build(t, func(cfg *filexfer.Config) { tt.change(&cfg.Classes[0]) })
		assert.ErrorContains(t, err, tt.fault, "row %d", i)
	}
}

func Test001a_AClassCannotBeBuiltWithoutItsTerms(t *testing.T) {
	unbuildable{
		{"MaxSize", func(c *contract) { c.MaxSize = 0 }},
		{"MaxSize", func(c *contract) { c.MaxSize = 1<<63 - 1 }},
		{"UploadTTL", func(c *contract) { c.UploadTTL = 0 }},
		{"UploadTTL", func(c *contract) { c.UploadTTL = -time.Hour }},
		{`"author"`, func(c *contract) { c.RequiredMetadata = []string{"author"} }},
		{"the name", func(c *contract) { c.Class = "" }},
		{"the name", func(c *contract) { c.Class = "a/{b}" }},
		{"63", func(c *contract) { c.Class = strings.Repeat("a", 64) }},
	}.run(t)
}

func Test002c_AClassCannotBeBuiltWithoutItsTypes(t *testing.T) {
	unbuildable{
		{"list its Types", func(c *contract) { c.Types = nil }},
		{"list its Types", func(c *contract) { c.Opaque = true }},
		{`"image/*"`, func(c *contract) { c.Types = []string{"image/*"} }},
		{`"application/octet-stream"`, func(c *contract) { c.Types = []string{"application/octet-stream"} }},
		{`""`, func(c *contract) { c.Types = []string{""} }},
		{"Checks is nil", func(c *contract) { c.Checks = []filexfer.Check{nil} }},
		{"Checks is nil", func(c *contract) { c.Checks = []filexfer.Check{filexfer.CheckFunc(nil)} }},
	}.run(t)
}

func Test002e_AClassCannotBeBuiltWithoutItsScanDecision(t *testing.T) {
	unbuildable{
		{"Scanner", func(c *contract) { c.NoScanReason = "" }},
		{"Scanner", func(c *contract) { c.NoScanReason = " \n" }},
		{"Scanner", func(c *contract) { c.NoScanReason, c.Scanner = "", filexfer.CheckFunc(nil) }},
		{"Scanner", func(c *contract) { c.Scanner = filexfer.CheckFunc(nil) }},
		{"Scanner", func(c *contract) { c.Scanner = new(site).refusing("", "") }},
		{"trusted producer", func(c *contract) { c.NoScanReason, c.Inline = filexfer.TrustedProducer, true }},
		{"trusted producer", func(c *contract) { c.NoScanReason, c.Public, c.Retention = "A Trusted Producer.", true, time.Hour }},
		{"trusted producer", func(c *contract) { c.NoScanReason, c.Inline = "trusted-producer", true }},
		{"MaxSize", func(c *contract) { c.NoScanReason, c.MaxSize = filexfer.TrustedProducer, 0 }},
	}.run(t)
}

func Test004f_APublicClassCannotBeBuiltWithoutItsRetention(t *testing.T) {
	unbuildable{
		{"Retention", func(c *contract) { c.Public = true }},
		{"Retention", func(c *contract) { c.Public, c.Retention = true, -time.Hour }},
	}.run(t)
}

func TestAServiceCannotBeBuiltFromAFaultyConfig(t *testing.T) {
	type config = filexfer.Config
	for i, tt := range []struct {
		fault  string
		change func(*config)
	}{
		{"no Classes", func(c *config) { c.Classes = nil }},
		{`two classes are named "a"`, func(c *config) { c.Classes = append(c.Classes, c.Classes...) }},
		{"both stores", func(c *config) { c.Blobs = nil }},
		{"both stores", func(c *config) { c.Blobs = (*filexfer.DiskStore)(nil) }},
		{"both stores", func(c *config) { c.Records = nil }},
		{"Authorizer", func(c *config) { c.Authorizer = filexfer.AuthorizerFunc(nil) }},
		{"LinkSecrets", func(c *config) { c.LinkSecrets = nil }},
		{"LinkSecrets", func(c *config) { c.LinkSecrets = []string{linkSecret, "short"} }},
		{"Prefix", func(c *config) { c.Prefix = "files" }},
		{"Prefix", func(c *config) { c.Prefix = "/{project}/files" }},
		{"Prefix", func(c *config) { c.Prefix = "/a/../b" }},
		{"PublicURL", func(c *config) { c.PublicURL = "files.test" }},
		{"PublicURL", func(c *config) { c.PublicURL = "https://ann:pw@files.test" }},
		{"PublicURL", func(c *config) { c.PublicURL = "https://files.test/?a" }},
	} {
		assert.ErrorContains(t, build(t, tt.change), tt.fault, "row %d", i)
	}
}

func TestAContractIsFrozenWhenItIsBuilt(t *testing.T) {
	c := onLoopback(t).in("images")
	c.Classes[3].Types[0] = "text/html"
	c.do("POST", "/objects", html).is(415)
}
