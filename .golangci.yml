version: "2"

run:
  build-tags: [all]
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - intrange
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      # A failed write to a terminal or a test's reply has nowhere to be reported.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    errorlint:
      # io.EOF is compared directly, as its contract says.
      comparison: false
    nolintlint:
      require-explanation: true
      require-specific: true
    usestdlibvars:
      http-method: false

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
