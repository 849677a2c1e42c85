package handlers_test

import (
	"context"
	"net"
	"net/http"
	"testing"
	"time"

	"servescope/collector/cacheroute"
	fake "servescope/collector/cacheroute/cacheroutetest"
	"servescope/collector/demo"
	"servescope/collector/fleet"
	"servescope/handlers/consoletest"
)

// addProxy watches a new Proxy, which is on the console's clock.
func (c *console) addProxy(instances ...fake.Instance) *fake.Proxy {
	proxy := fake.NewProxyOn(c.T, c.now, instances...)
	c.proxies = append(c.proxies, proxy.Address)
	return proxy
}

// startWithProxy returns a console that has read one Proxy once.
func startWithProxy(t *testing.T, instances ...fake.Instance) (*console, *fake.Proxy) {
	t.Helper()
	c := newConsole(t)
	proxy := c.addProxy(instances...)
	return c.start(), proxy
}

// startWithProxyDown returns a console whose Proxy has never answered, and has a finding for that.
func startWithProxyDown(t *testing.T) *console {
	t.Helper()
	c := newConsole(t)
	c.proxies = []string{fake.RefusedAddress(t)}
	c.start().run(fireDelay)
	return c
}

func (c *console) addScheduler() *fake.Server {
	scheduler := fake.NewScheduler(c.T)
	c.scheduler = scheduler.Address
	return scheduler
}

func newEngine(t testing.TB, page func(intervals float64) string) *fake.Server {
	engine := fake.NewServer(t)
	engine.Handle("/metrics", consoletest.Metrics(page))
	return engine
}

func (c *console) addEngine(page func(intervals float64) string) *fake.Server {
	engine := newEngine(c.T, page)
	c.watchEngine(engine.Address)
	return engine
}

func (c *console) newAgent(instanceID string, m fleet.Machine) *fake.Server {
	agent := fake.NewServer(c.T)
	agent.Handle(cacheroute.SnapshotRoute, consoletest.Agent(instanceID, m, "", c.now))
	return agent
}

func (c *console) addAgent(instanceID string, m fleet.Machine) *fake.Server {
	agent := c.newAgent(instanceID, m)
	c.agents = append(c.agents, agent.Address)
	return agent
}

// startDemo returns a console that has read the simulated fleet twice, and so has rates.
func startDemo(t *testing.T) *console {
	t.Helper()
	c, _ := startSimulated(t, demo.Config{Tour: true})
	return c
}

// startSimulated is startDemo for any simulated fleet.
func startSimulated(t *testing.T, config demo.Config) (*console, *demo.Fleet) {
	t.Helper()
	c := newConsole(t)
	config.Now = c.now
	simulated := must(demo.Start(config))(t)
	t.Cleanup(func() { simulated.Close() })
	c.demo, c.proxies, c.scheduler, c.agents = true, simulated.Proxies, simulated.Scheduler, simulated.Agents
	for i, engine := range simulated.Engines {
		c.watchEngine(engine.URL)
		c.engines[i].Owner.InstanceID, c.engines[i].Role = engine.InstanceID, fleet.Role(engine.Role)
	}
	c.start().step()
	return c, simulated
}

// process is a server that can be killed, so that connections are refused, and started again at the same address.
type process struct {
	t       testing.TB
	address string
	handler http.Handler
	server  *http.Server
}

func newProcess(t testing.TB, handler http.Handler) *process {
	t.Helper()
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))(t)
	p := &process{t: t, address: listener.Addr().String(), handler: handler}
	// While this connection is open, no other test is given the port.
	near := must(new(net.Dialer).DialContext(t.Context(), "tcp", p.address))(t)
	far := must(listener.Accept())(t)
	t.Cleanup(func() { p.kill(); near.Close(); far.Close() })
	p.serve(listener)
	return p
}

func (p *process) serve(listener net.Listener) {
	server, serving := &http.Server{Handler: p.handler, ReadHeaderTimeout: time.Minute}, make(chan struct{})
	server.BaseContext = func(net.Listener) context.Context { close(serving); return context.Background() }
	go server.Serve(listener) //nolint:errcheck // it ends with kill
	<-serving
	p.server = server
}

func (p *process) kill() { p.server.Close() }

func (p *process) startAgain() {
	p.t.Helper()
	p.serve(must(new(net.ListenConfig).Listen(p.t.Context(), "tcp", p.address))(p.t))
}

// killableProxy is a Proxy that can be killed.
type killableProxy struct {
	*fake.Proxy
	*process
}

func (c *console) addKillableProxy(instances ...fake.Instance) killableProxy {
	proxy := fake.NewProxyOn(c.T, c.now, instances...)
	p := newProcess(c.T, proxy)
	proxy.Address, c.proxies = p.address, append(c.proxies, p.address)
	return killableProxy{proxy, p}
}

// swamped is an Instance with a long queue.
func swamped(id string) fake.Instance {
	in := atCPU(id, 77)
	in.Inflight, in.Waiting = 40, 38
	return in
}

// mixedFleet has one of each kind, and no two sort orders agree on it.
var mixedFleet = []fake.Instance{
	{ID: "bare", Host: "192.0.2.77", Silent: 20 * time.Second, Inflight: 2},
	{ID: "calm", Tags: []string{"机房-北京"}, Silent: 10 * time.Second, Waiting: 1, Agent: &fake.Agent{CPUPct: 90, GPUs: []string{"c0", "c1"}, GPUPct: 5}},
	{ID: "quiet", Silent: time.Minute, Agent: &fake.Agent{CPUPct: 50}},
	{ID: "slow", Inflight: 20, Waiting: 18, Agent: &fake.Agent{CPUPct: 10, GPUs: []string{"s0"}, GPUPct: 80}},
}

// startOnMixedFleet returns a console that has watched mixedFleet until its findings have fired.
func startOnMixedFleet(t *testing.T) *console {
	t.Helper()
	c, _ := startWithProxy(t, mixedFleet...)
	c.run(fireDelay)
	return c
}
