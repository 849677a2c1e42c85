version: "3"

vars:
  TEMPL: go run github.com/a-h/templ/cmd/templ@v0.3.1118
  LINT: go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
  HTMX: 2.0.11
  HTMX_4: 4.0.1
  AXE: 4.14.1
  IDIOMORPH: 0.8.0

tasks:
  default:
    silent: true
    cmd: "{{.TASK_EXE}} --list"

  demo:
    desc: Run the console on a simulated fleet
    cmd: go run ./cmd/servescope --demo

  build:
    desc: Build the programs into bin/
    cmd: go build -o bin/ ./cmd/...

  release:
    desc: Build an archive of each program into dist/, with checksums. GOARCH and CC choose another platform
    vars: &release
      VERSION:
        sh: git describe --tags --always --dirty 2>/dev/null || echo devel
      PLATFORM:
        sh: echo "$(go env GOOS)_$(go env GOARCH)"
    cmds:
      - for: [servescope, servescope-agent]
        task: archive
        vars: {PROGRAM: "{{.ITEM}}", NAME: "{{.ITEM}}_{{.VERSION}}_{{.PLATFORM}}"}
      - task: checksums

  image:
    desc: Build the release, and from it an OCI image of both programs into dist/. It needs Debian, but no Docker
    vars: *release
    cmds:
      - task: release
      - >-
        GOARCH=$(go env GOHOSTARCH) CGO_ENABLED=0 go -C .ci/image run . -arch "$(go env GOARCH)" -version {{.VERSION}}
        -revision "$(git rev-parse HEAD 2>/dev/null)" -created "$(git log -1 --format=%ct 2>/dev/null || echo 0)"
        -o ../../dist/servescope-image_{{.VERSION}}_{{.PLATFORM}}.tar
        ../../dist/servescope_{{.VERSION}}_{{.PLATFORM}}.tar.gz ../../dist/servescope-agent_{{.VERSION}}_{{.PLATFORM}}.tar.gz
      - task: checksums

  checksums:
    internal: true
    cmd: cd dist && sha256sum *.tar* > SHA256SUMS

  archive:
    internal: true
    # Without cgo the build would succeed, and read no GPU.
    env: {CGO_ENABLED: 1}
    vars:
      STAGE: dist/{{.NAME}}
    cmds:
      - defer: rm -rf {{.STAGE}}
      - go build -buildvcs=auto -trimpath -ldflags '-s -w' -o {{.STAGE}}/ ./cmd/{{.PROGRAM}}
      - cp -R README.md docs {{.STAGE}}/
      - |
        go list -deps -f '{{`{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}`}}' ./cmd/{{.PROGRAM}} | sort -u |
          while read -r module dir; do
            find "$dir" -maxdepth 1 -type f \( -iname 'LICEN[SC]E*' -o -iname 'NOTICE*' \) -exec echo "== $module" \; -exec cat {} \;
          done > {{.STAGE}}/THIRD_PARTY_LICENSES
      - tail -n +1 assets/third_party/*.LICENSE >> {{.STAGE}}/THIRD_PARTY_LICENSES
      - tar -C dist -czf {{.STAGE}}.tar.gz {{.NAME}}

  generate:
    desc: Format the templ components and regenerate their Go code
    cmds:
      - "{{.TEMPL}} fmt views"
      - "{{.TEMPL}} generate -path views"

  test:
    desc: Run every test
    cmd: go test ./...

  lint:
    desc: Run go vet and golangci-lint
    cmds:
      - go vet ./...
      - go -C .ci/image vet .
      - "{{.LINT}} run ./..."

  api:check:
    desc: Check with apidiff that the exported API is compatible with the last release's
    cmd: .ci/check-api

  api:baseline:
    desc: Record a release's API for api:check. RELEASE is the folder of its checkout, by default this one
    cmd: .ci/check-api --write {{shellQuote (.RELEASE | default ".")}}

  bench:
    desc: Run the benchmarks behind docs/performance.md
    cmd: go test -p 1 -run '^$' -bench . -benchtime 1x -timeout 4h ./...

  vendor:
    desc: Copy htmx and idiomorph from npm, with their licences. htmx 4 and axe-core are only for tests
    vars:
      WORK:
        sh: mktemp -d
    cmds:
      - defer: rm -rf {{.WORK}}
      - npm install --silent --ignore-scripts --no-save --prefix {{.WORK}} htmx.org@{{.HTMX}} idiomorph@{{.IDIOMORPH}} htmx4@npm:htmx.org@{{.HTMX_4}} axe-core@{{.AXE}}
      - cp {{.WORK}}/node_modules/htmx.org/dist/htmx.min.js assets/third_party/
      - cp {{.WORK}}/node_modules/htmx.org/LICENSE assets/third_party/htmx.LICENSE
      - cp {{.WORK}}/node_modules/idiomorph/dist/idiomorph-ext.min.js assets/third_party/
      - cp {{.WORK}}/node_modules/idiomorph/LICENSE assets/third_party/idiomorph.LICENSE
      - cp {{.WORK}}/node_modules/htmx4/dist/htmx.min.js handlers/testdata/third_party/htmx4.min.js
      - cp {{.WORK}}/node_modules/htmx4/LICENSE handlers/testdata/third_party/htmx4.LICENSE
      - cp {{.WORK}}/node_modules/axe-core/axe.min.js handlers/testdata/third_party/
      - cp {{.WORK}}/node_modules/axe-core/LICENSE handlers/testdata/third_party/axe.LICENSE
