package policy

// The hosts that package managers use when they have no setting.
const (
	NPMRegistry  = "registry.npmjs.org"
	YarnRegistry = "registry.yarnpkg.com"
	PyPI         = "pypi.org"
	PyPIFiles    = "files.pythonhosted.org"
	GoProxy      = "proxy.golang.org"
	GoChecksums  = "sum.golang.org"
	// GoArchives, under GoArchivesPath, is where Go's proxy sends a client for a large module, with a signed query.
	GoArchives     = "storage.googleapis.com"
	GoArchivesPath = "/proxy-golang-org-prod"
)
