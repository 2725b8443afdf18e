version: "2"

run:
  build-tags: [e2e]

linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gochecknoinits
    - gocritic
    - gocyclo
    - intrange
    - lll
    - misspell
    - modernize
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        daemon:
          files: ["**/internal/daemon/**"]
          deny:
            - {pkg: github.com/doks-autoscaler/doks-autoscaler/internal/cli, desc: imports run downwards only}
            - {pkg: github.com/doks-autoscaler/doks-autoscaler/internal/admin, desc: imports run downwards only}
        admin:
          files: ["**/internal/admin/**"]
          deny:
            - {pkg: github.com/doks-autoscaler/doks-autoscaler/internal/cli, desc: imports run downwards only}
            - {pkg: github.com/doks-autoscaler/doks-autoscaler/internal/daemon, desc: imports run downwards only}
        shared:
          files: ["**/internal/state/**", "**/internal/status/**", "**/internal/history/**", "**/internal/disruption/**"]
          deny:
            - {pkg: github.com/doks-autoscaler/doks-autoscaler/internal/cli, desc: imports run downwards only}
            - {pkg: github.com/doks-autoscaler/doks-autoscaler/internal/daemon, desc: imports run downwards only}
            - {pkg: github.com/doks-autoscaler/doks-autoscaler/internal/admin, desc: imports run downwards only}
        decisions:
          files: ["**/internal/disruption/**", "!$test"]
          deny:
            - {pkg: github.com/doks-autoscaler/doks-autoscaler/internal/kube, desc: a decision does no I/O}
            - {pkg: k8s.io/client-go, desc: a decision does no I/O}
        library:
          files: ["**/cloudprovider/**", "**/internal/adapter/**", "**/internal/core/**", "**/internal/planning/**", "**/internal/doks/**", "**/internal/doksnode/**", "**/internal/text/**"]
          deny:
            - {pkg: github.com/doks-autoscaler/doks-autoscaler/internal/cli, desc: imports run downwards only}
            - {pkg: github.com/doks-autoscaler/doks-autoscaler/internal/daemon, desc: imports run downwards only}
            - {pkg: github.com/doks-autoscaler/doks-autoscaler/internal/admin, desc: imports run downwards only}
            - {pkg: github.com/doks-autoscaler/doks-autoscaler/internal/kube, desc: the library does not talk to Kubernetes}
            - {pkg: k8s.io/client-go, desc: the library does not talk to Kubernetes}
        # pooltags is a leaf that all may use, and tests may use the simulator.
        below-the-library:
          files: ["**/internal/core/**", "**/internal/planning/**"]
          deny:
            - {pkg: github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean$, desc: imports run downwards only}
            - {pkg: github.com/doks-autoscaler/doks-autoscaler/internal/adapter, desc: imports run downwards only}
        # These packages import only each other, so a program that uses the library alone links no planner.
        linked-by-the-library:
          list-mode: lax
          files:
            - "**/cloudprovider/digitalocean/**"
            - "**/internal/core/**"
            - "**/internal/doks/**"
            - "**/internal/doksnode/**"
            - "**/internal/objects/**"
            - "**/internal/text/**"
            - "**/internal/version/**"
            - "!$test"
          allow:
            - github.com/doks-autoscaler/doks-autoscaler/internal/core/
            - github.com/doks-autoscaler/doks-autoscaler/internal/doks
            - github.com/doks-autoscaler/doks-autoscaler/internal/objects
            - github.com/doks-autoscaler/doks-autoscaler/internal/text/
            - github.com/doks-autoscaler/doks-autoscaler/internal/version
          deny:
            - {pkg: github.com/doks-autoscaler/doks-autoscaler/internal/, desc: the library links neither the planner nor the adapter}
        neighbours:
          files: ["**/internal/doks/**", "**/internal/doksnode/**", "**/internal/kube/**", "**/internal/text/**"]
          deny:
            - {pkg: github.com/doks-autoscaler/doks-autoscaler/internal/cli, desc: imports run downwards only}
            - {pkg: github.com/doks-autoscaler/doks-autoscaler/internal/daemon, desc: imports run downwards only}
            - {pkg: github.com/doks-autoscaler/doks-autoscaler/internal/admin, desc: imports run downwards only}
            - {pkg: github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean$, desc: imports run downwards only}
            - {pkg: github.com/doks-autoscaler/doks-autoscaler/internal/adapter, desc: imports run downwards only}
            - {pkg: github.com/doks-autoscaler/doks-autoscaler/internal/planning, desc: imports run downwards only}
            - {pkg: github.com/doks-autoscaler/doks-autoscaler/internal/core, desc: imports run downwards only}
        everything:
          deny:
            - pkg: k8s.io/autoscaler
              desc: only the module cloudprovider/builtin may depend on the autoscaler
    forbidigo:
      forbid:
        - pattern: ^(os\.Exit|k?log\.(Fatal|Exit).*)$
          msg: return an error; only main exits
    gocyclo:
      min-complexity: 20
    lll:
      line-length: 120
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: (^cmd/|_test\.go$)
        linters: [forbidigo]
      # golines holds the code of tests to the same length, and leaves their YAML and JSON documents whole.
      - path: _test\.go$
        linters: [lll]

formatters:
  enable: [gofmt, goimports, golines]
  settings:
    goimports:
      local-prefixes: [github.com/doks-autoscaler/doks-autoscaler]
    golines:
      max-len: 120
      tab-len: 4
      reformat-tags: false

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
