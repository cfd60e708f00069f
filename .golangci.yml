version: "2"
run:
  timeout: 10m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - makezero
    - misspell
    - nolintlint
    - predeclared
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      # Nothing was written through these, or what was has been synced and checked.
      exclude-functions:
        - (*github.com/cockroachdb/pebble/v2.Batch).Close
  exclusions:
    presets:
      - std-error-handling
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
