// Package sigv4 signs requests to Bedrock.
package sigv4

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"cage.dev/cage/api/policy"
)

// Sign signs r with a credential that has an AWS key, in place of any signature that r has.
func Sign(r *http.Request, c policy.Credential, now time.Time) error {
	maps.DeleteFunc(r.Header, func(name string, _ []string) bool {
		return name == "Authorization" || strings.HasPrefix(name, "X-Amz-")
	})
	digest := sha256.New()
	if r.GetBody != nil {
		body, err := r.GetBody()
		if err == nil {
			_, err = io.Copy(digest, body)
		}
		if err != nil {
			return fmt.Errorf("read the body to sign: %w", err)
		}
	}
	key := aws.Credentials{AccessKeyID: c.AWS.ID, SecretAccessKey: c.Value, SessionToken: c.AWS.SessionToken}
	return v4.NewSigner().SignHTTP(r.Context(), key, r, hex.EncodeToString(digest.Sum(nil)), "bedrock", c.AWS.Region, now)
}
