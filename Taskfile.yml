version: "3"

vars:
  TEMPL: go run github.com/a-h/templ/cmd/templ@v0.3.1118
  LINT: go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
  HTMX: 2.0.11
  HTMX_4: 4.0.1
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
      - "{{.LINT}} run ./..."

  bench:
    desc: Run the benchmarks behind docs/performance.md
    cmd: go test -p 1 -run '^$' -bench . -benchtime 1x -timeout 30m ./...

  vendor:
    desc: Copy htmx and idiomorph from npm, with their licences. htmx 4 is only for the portal test
    vars:
      WORK:
        sh: mktemp -d
    cmds:
      - defer: rm -rf {{.WORK}}
      - npm install --silent --ignore-scripts --no-save --prefix {{.WORK}} htmx.org@{{.HTMX}} idiomorph@{{.IDIOMORPH}} htmx4@npm:htmx.org@{{.HTMX_4}}
      - cp {{.WORK}}/node_modules/htmx.org/dist/htmx.min.js assets/third_party/
      - cp {{.WORK}}/node_modules/htmx.org/LICENSE assets/third_party/htmx.LICENSE
      - cp {{.WORK}}/node_modules/idiomorph/dist/idiomorph-ext.min.js assets/third_party/
      - cp {{.WORK}}/node_modules/idiomorph/LICENSE assets/third_party/idiomorph.LICENSE
      - cp {{.WORK}}/node_modules/htmx4/dist/htmx.min.js cmd/servescope/testdata/third_party/htmx4.min.js
      - cp {{.WORK}}/node_modules/htmx4/LICENSE cmd/servescope/testdata/third_party/htmx4.LICENSE
