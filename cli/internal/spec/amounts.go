package spec

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

var (
	coresText = regexp.MustCompile(`^[0-9.]{1,12}m?$`)
	// People write 4g, 4G, 4GB and 4Gi for the same size.
	sizeText      = regexp.MustCompile(`^(?i)([0-9]{1,6}(?:\.[0-9]{1,3})?) ?([MGT])i?B?$`)
	allowanceText = regexp.MustCompile(`^(?i)([1-9][0-9]{0,5}) ?([KMG])i?B?$`)
)

func Cores(text string) (*resource.Quantity, error) {
	var cores resource.Quantity
	if coresText.MatchString(text) {
		cores, _ = resource.ParseQuantity(text) // A failure leaves zero.
	}
	if cores.Cmp(resource.MustParse("10m")) < 0 || cores.Cmp(resource.MustParse("1024")) > 0 {
		return nil, fmt.Errorf("%q is not a number of cores, such as 2 or 0.5", text)
	}
	return resource.NewMilliQuantity(cores.MilliValue(), resource.DecimalSI), nil
}

// Size reads an amount of memory or storage, and rounds it up to whole mebibytes.
func Size(text string) (*resource.Quantity, error) { return sizeFrom(text, "1Mi") }

// MemoryLimit is Size for a container's limit.
func MemoryLimit(text string) (*resource.Quantity, error) { return sizeFrom(text, "64Mi") }

// DiskSize is Size for a workspace.
func DiskSize(text string) (*resource.Quantity, error) { return sizeFrom(text, "16Mi") }

// Allowance reads how much reads may carry out.
func Allowance(text string) (*resource.Quantity, error) {
	m := allowanceText.FindStringSubmatch(text)
	if m == nil {
		return nil, fmt.Errorf("%q is not a whole number with a unit, such as 256Ki or 1Mi", text)
	}
	return new(resource.MustParse(m[1] + strings.ToUpper(m[2]) + "i")), nil
}

func sizeFrom(text, least string) (*resource.Quantity, error) {
	var size resource.Quantity
	if m := sizeText.FindStringSubmatch(text); m != nil {
		size, _ = resource.ParseQuantity(m[1] + strings.ToUpper(m[2]) + "i") // A failure leaves zero.
	}
	if size.Cmp(resource.MustParse(least)) < 0 {
		return nil, fmt.Errorf("%q is not a size of %s or more, such as 512Mi or 4Gi", text, least)
	}
	const mebibyte = 1 << 20
	return resource.NewQuantity((size.Value()+mebibyte-1)/mebibyte*mebibyte, resource.BinarySI), nil
}

// IdleTimeout reads a time as people type it, and returns it as the API takes it.
func IdleTimeout(text string) (string, error) {
	word := strings.ToLower(strings.ReplaceAll(text, " ", ""))
	limit, err := time.ParseDuration(word)
	switch {
	case word == "never" || word == "off" || word == "false" || (err == nil && limit == 0):
		return "0", nil
	case err != nil || limit < 10*time.Second || limit >= 10000*time.Hour:
		return "", fmt.Errorf("%q is not never, or a time from 10s to 9999h, such as 30m or 8h", text)
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(limit.Round(time.Second).String()), nil
}
