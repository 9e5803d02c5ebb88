package s3store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/biplane/biplane/filexfer"
)

const (
	// format is the version of the layout that the package's comment describes.
	format    = "1"
	formatKey = "format"
	// formatClaims bounds the rounds, since S3 may refuse all of several racing writes.
	formatClaims = 5
)

var errNoFormat = errors.New(`the object "` + formatKey + `" is missing: has the bucket been emptied?`)

// settleFormat records the format unless one is there. Of instances that start
// together one writes, and all go by what they then read.
func (s *Store) settleFormat(ctx context.Context) error {
	err := s.checkFormat(ctx)
	for i := 0; i < formatClaims && errors.Is(err, errNoFormat); i++ {
		_, refusal := call(ctx, s, s.client.PutObject, &s3.PutObjectInput{
			Bucket: &s.bucket, Key: s.objectKey(formatKey), Body: strings.NewReader(format + "\n"), IfNoneMatch: aws.String("*"),
		})
		// However the write failed, another's may stand.
		if err = s.checkFormat(ctx); errors.Is(err, errNoFormat) && refusal != nil && !hasCode(refusal, "ConditionalRequestConflict") {
			return refusal
		}
	}
	return err
}

func (s *Store) checkFormat(ctx context.Context) error {
	object, err := s.Open(ctx, formatKey, 0)
	if errors.Is(err, filexfer.ErrNotFound) {
		return errNoFormat
	}
	if err != nil {
		return err
	}
	defer object.Close()
	text, err := io.ReadAll(io.LimitReader(object, 64))
	found := strings.TrimSpace(string(text))
	switch {
	case err != nil || found == format:
		return err
	case found == "" || strings.Trim(found, "0123456789") != "":
		return fmt.Errorf("the object %q holds no version: is this S3, and the right prefix?", s.prefix+formatKey)
	}
	return fmt.Errorf("the store has format %s, and this version reads %s: use a newer one", found, format)
}
