version: "2"

linters:
  default: standard
  enable:
    - asasalint
    - bidichk
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - unconvert
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - (*writegate/test/lab.Call).Fails # it has asserted the error that it returns
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # Where a failed Close can lose data, the code syncs first and checks that.
      - linters: [errcheck]
        text: Error return value of .*\bClose. is not checked

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  allow-parallel-runners: true
