version: "2"

run:
  tests: true
  build-tags: [heavy, nessie]
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    revive:
      enable-default-rules: true
      rules:
        # A parameter's name documents it even where an implementation ignores it.
        - name: unused-parameter
          disabled: true
  exclusions:
    rules:
      - linters: [errcheck]
        text: Error return value of `(.*\.)?Close` is not checked

formatters:
  enable:
    - gofmt
    - goimports

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
