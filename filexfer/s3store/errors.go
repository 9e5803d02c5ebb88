package s3store

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/biplane/biplane/filexfer"
)

// hasCode looks at S3's own word for an error. A status alone may be a proxy's.
func hasCode(err error, codes ...string) bool {
	refusal, ok := errors.AsType[smithy.APIError](err)
	return ok && slices.Contains(codes, refusal.ErrorCode())
}

func hasStatus(err error, statuses ...int) bool {
	answer, ok := errors.AsType[*smithyhttp.ResponseError](err)
	return ok && slices.Contains(statuses, answer.HTTPStatusCode())
}

// markFull knows the quota errors of Ceph and MinIO. Amazon's S3 is never full.
func markFull(err error) error {
	if hasStatus(err, http.StatusInsufficientStorage) || hasCode(err, "QuotaExceeded", "XMinioAdminBucketQuotaExceeded") {
		return fmt.Errorf("%w: %w", filexfer.ErrFull, err)
	}
	return err
}

// redact drops the one error of the SDK's that can quote a secret.
func redact(err error) error {
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok {
		return errors.New("the profile's credential_process failed, or printed something other than credentials")
	}
	return err
}

// explain tells an operator what to mend. It keeps nil.
func (s *Store) explain(err error) error {
	var cause string
	switch {
	case err == nil:
		return nil
	case hasCode(err, "NoSuchBucket"):
		cause = "it does not exist, so create it first: "
	case hasCode(err, "PermanentRedirect", "AuthorizationHeaderMalformed"):
		cause = "check AWS_REGION, and that the endpoint is that region's: "
	case hasCode(err, "RequestTimeTooSkewed"):
		cause = "this machine's clock is too far from the server's: "
	case hasStatus(err, http.StatusUnauthorized, http.StatusForbidden):
		cause = "the credentials are wrong, or lack a right to it: "
	case hasStatus(err, http.StatusNotFound):
		cause = "the endpoint does not answer as S3 does: "
	}
	return fmt.Errorf("s3store: bucket %q: %s%w", s.bucket, cause, err)
}
