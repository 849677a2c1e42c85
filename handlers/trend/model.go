package trend

// ForModel returns the charts of a model's page: what its users see, then what its replicas run out of.
func ForModel() []Spec {
	e2e, _ := Named("e2e")
	return []Spec{requests, errorRate, ttft, tpot, e2e, throughput, queue, kvUsage}
}
