package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"

	"github.com/biplane/biplane/filexfer"
	"github.com/biplane/biplane/filexfer/clamd"
	"github.com/biplane/biplane/middleware/auth"
	"github.com/biplane/biplane/middleware/identity"
)

// fileClasses is the contract of each class under /v1/files/.
func (g *gateway) fileClasses() []filexfer.Contract {
	const office = "application/vnd.openxmlformats-officedocument."
	pictures := []string{"image/png", "image/jpeg", "image/gif", "image/webp"}
	maxSize, ttl := g.cfg.MaxFileSize, g.cfg.UploadTTL

	documents := filexfer.Contract{
		Class: "documents", MaxSize: maxSize, UploadTTL: ttl, RequiredMetadata: []string{"filename"},
		Types: slices.Concat([]string{"application/pdf"}, pictures, []string{
			"image/heic", "image/heif", "video/mp4", // Some phones brand their HEIC pictures as plain HEIF.
			"text/plain", "text/csv", office + "wordprocessingml.document", office + "spreadsheetml.sheet",
		}),
		NoScanReason: "they are served only as attachments, to their owner and the project's staff. Use the class scanned for files that others will open.",
	}
	classes := []filexfer.Contract{documents, {
		Class: "blobs", MaxSize: maxSize, UploadTTL: ttl, Opaque: true, AllowEmpty: true,
		NoScanReason: "they are opaque, may be encrypted, and are served only as attachments.",
	}, {
		Class: "images", MaxSize: maxSize, UploadTTL: ttl, Types: pictures, Public: true, Retention: filexfer.UntilDeleted,
		NoScanReason: "only raster images are admitted, and they are served under their verified type, which no browser runs.",
	}}
	if g.scanner != nil {
		scanned := documents
		scanned.Class, scanned.Async, scanned.Scanner, scanned.NoScanReason = "scanned", true, g.scanner, ""
		scanned.MaxSize = min(maxSize, clamd.MaxSize)
		classes = append(classes, scanned)
	}
	return classes
}

func (g *gateway) startFiles(ctx context.Context, blobs filexfer.BlobStore, records filexfer.RecordStore) (err error) {
	if g.cfg.ClamdAddr != "" {
		if g.scanner, err = clamd.New(clamd.Config{Addr: g.cfg.ClamdAddr}); err != nil {
			return err
		}
		g.dependOn("clamd", g.scanner.Ping)
	}
	if g.files, err = filexfer.New(ctx, filexfer.Config{
		Classes: g.fileClasses(), Blobs: blobs, Records: records, Authorizer: filexfer.AuthorizerFunc(g.authorizeFile),
		LinkSecrets: g.cfg.LinkSecret, PublicURL: g.cfg.PublicURL, LinkOrigin: g.dataOrigin, Logger: g.log,
		StorageLimit: g.storageLimit, MinFileCharge: g.cfg.MinFileCharge, ProjectClosed: g.isDeleted,
		VisitorMiddleware: func(next http.Handler) http.Handler { return g.byActor.Wrap(g.journal.follow(next)) },
	}); err != nil {
		return err
	}
	g.onClose(g.files.Close)
	return nil
}

func (g *gateway) storageLimit(ctx context.Context, project string) (int64, error) {
	p, err := g.projects.get(ctx, project)
	if errors.Is(err, errNoProject) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return p.plan.StorageBytes, nil
}

func (g *gateway) isDeleted(ctx context.Context, project string) (bool, error) {
	_, err := g.projects.get(ctx, project)
	if errors.Is(err, errNoProject) {
		return true, nil
	}
	return false, err
}

// authorizeFile adds two things to the default rule: a viewer only reads, and a
// link dies with its maker's key or membership.
func (g *gateway) authorizeFile(ctx context.Context, access filexfer.Access) error {
	caller := &access.Caller
	console := caller.Kind == identity.KindConsole
	var err error
	if access.ViaLink && console {
		caller.Role, err = g.store.lookupRole(ctx, caller.ID, auth.Scope{Project: caller.Project})
	} else if access.ViaLink {
		err = g.store.checkKey(ctx, caller.KeyID)
	}
	switch {
	case errors.Is(err, auth.ErrNotMember), errors.Is(err, auth.ErrUnknownKey):
		return filexfer.ErrDenied
	case err != nil:
		return err
	case console && caller.Role == roleViewer && access.Action != filexfer.Read && access.Action != filexfer.ListAll:
		return filexfer.ErrDenied
	}
	return filexfer.OwnersOnly(ctx, access)
}

// dataOrigin is where a link made in the console is used, when --public-url does not say.
func (g *gateway) dataOrigin(r *http.Request) string {
	if identity.From(r.Context()).Caller.Kind != identity.KindConsole {
		return ""
	}
	host, port, _ := net.SplitHostPort(g.cfg.DataAddr) // It has been listened on.
	if net.ParseIP(host).IsUnspecified() {
		host = (&url.URL{Host: r.Host}).Hostname()
	}
	return g.cfg.urlOf(net.JoinHostPort(host, port))
}
