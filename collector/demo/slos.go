package demo

// SLOs is a thresholds file with what an operator of these models might promise.
const SLOs = `slos:
  - {signal: ttft, seconds: 2.5, target: 0.99}
  - {model: "Qwen/*", signal: tpot, seconds: 0.05, target: 0.99}
  - {signal: errors, target: 0.999}
`
