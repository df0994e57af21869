package settings

import "testing"

func TestAFloorThatCannotBeEnforcedStopsTheOperator(t *testing.T) {
	for floor, ok := range map[string]bool{
		`{"loosestMode":"Allowlist","deniedHosts":["*.example.com"],"noPrivate":true,"noRawTCP":true,"noWaivers":true}`: true,
		`{"loosestMode":"allowlist"}`:     false,
		`{"deniedHosts":["Example.com"]}`: false,
		`{"deniedHosts":["*"]}`:           false,
		`{"noUploads":true}`:              false,
	} {
		if _, err := Decode([]byte(`{"version":1,"sidecarImage":"s","agentImage":"a","floor":` + floor + `}`)); (err == nil) != ok {
			t.Errorf("Decode with the minimum policy %s: %v", floor, err)
		}
	}
}
