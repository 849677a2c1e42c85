package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"servescope/cmd/internal/kubetest"
	"servescope/collector/cacheroute"
	fake "servescope/collector/cacheroute/cacheroutetest"
)

const (
	consoleWorkload, agentWorkload = "deployments/servescope", "daemonsets/servescope-agent"
	listAndWatchPods               = "[list watch] [pods]"
)

// TestChart runs its parts in turn on one API server, each with namespaces of its own.
func TestChart(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts an API server")
	}
	t.Parallel()
	cluster := kubetest.Start(t)
	agent := filepath.Join(t.TempDir(), "servescope-agent")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", agent, "../servescope-agent").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	programs := map[string]string{"/usr/local/bin/servescope": os.Args[0], "/usr/local/bin/servescope-agent": agent}
	release := func(t *testing.T, namespace string) helmRelease { return helmRelease{t, cluster.For(t), namespace} }

	t.Run("by default it watches all namespaces", func(t *testing.T) { testDefaultRelease(t, release(t, "default-values"), programs) })
	t.Run("with namespaces and agents", func(t *testing.T) { testNamespacedRelease(t, release(t, "with-agents"), programs) })
	t.Run("with secrets and a store", func(t *testing.T) { testReleaseWithSecrets(t, release(t, "with-secrets"), programs) })
	t.Run("upgrades and removal", func(t *testing.T) { testReleaseUpgrades(t, release(t, "upgraded")) })
	t.Run("pod security", func(t *testing.T) { testPodSecurity(t, release(t, "restricted")) })
}

func testDefaultRelease(t *testing.T, r helmRelease, programs map[string]string) {
	notes := r.install("thresholds: {disabled: [gpu_hot], gpu_shared: {memory_mib: 2000000}}")
	wantPhrases(t, notes, "pods of all namespaces", "port-forward service/servescope 8202:8202", "get secret servescope-token")
	r.wantGrants(map[string]string{r.namespace: listAndWatchPods, "kube-system": listAndWatchPods})
	if r.has("/apis/apps/v1", agentWorkload) {
		t.Error("the agent was installed unasked")
	}
	r.addEngine("anywhere")

	root := t.TempDir()
	c := r.runConsole(root, programs, string(r.secret("servescope-token")["token"]))
	c.waitForInstances("q=engine-in-anywhere", 1)
	if _, err := os.Stat(root + "/var/lib/servescope/archive.db"); err != nil {
		t.Errorf("the data is not on the volume: %v", err)
	}
	var service struct {
		Spec struct{ Selector map[string]string }
	}
	r.get("/api/v1", "services/servescope", &service)
	if selector, labels := fmt.Sprint(service.Spec.Selector), fmt.Sprint(r.template(consoleWorkload).Metadata.Labels); selector != labels {
		t.Errorf("the Service selects %s, and the pod has %s", selector, labels)
	}
}

func testNamespacedRelease(t *testing.T, r helmRelease, programs map[string]string) {
	r.addEngine("watched")
	r.addEngine("unwatched")
	notes := r.install("kubernetes: {namespaces: [watched, watched]}\nagent: {enabled: true, port: 9333}")
	wantPhrases(t, notes, "pods of watched, with-agents.", "The agent has no token")
	r.wantGrants(map[string]string{"watched": listAndWatchPods, r.namespace: listAndWatchPods, "unwatched": ""})
	wantPhrases(t, r.cluster.Do(http.MethodGet, r.path("/apis/networking.k8s.io/v1", "networkpolicies/servescope-agent"), ""),
		`"port":9333`, `"from":[{"podSelector":{"matchLabels":{"app.kubernetes.io/instance":"servescope","app.kubernetes.io/name":"servescope"}}}]`)

	agent := r.runAgent(programs)
	wantPhrases(t, agent.Get(cacheroute.SnapshotRoute, "Host", podHost).Body, `"instance_id":"`+chartNode+`"`)
	c := r.runConsole(t.TempDir(), programs, string(r.secret("servescope-token")["token"]))
	c.wantOneEngineWithItsHost("engine-in-watched")
}

func testReleaseWithSecrets(t *testing.T, r helmRelease, programs map[string]string) {
	r.addEngine(r.namespace)
	r.createSecret("tokens", map[string]string{"console": "for people", "agent": "for the console"})
	store, manager, webhook := fake.NewServer(t), fake.NewServer(t), fake.NewServer(t)
	r.createSecret("slack", map[string]string{"urls": "http://" + webhook.Address + "/hook\n"})
	r.install(fmt.Sprintf(`
kubernetes: {namespaces: [with-secrets], selector: "team in (chat, search)"}
prometheus: {url: "http://%s", selector: '{namespace=~"a|b"}'}
alerts: {alertmanagers: ["http://%s"], webhooks: {existingSecret: slack}}
token: {existingSecret: tokens, key: console}
httpConfig: {existingSecret: http, key: http.yaml}
persistence: {enabled: false}
extraArgs: [--public-url, "https://ops.example.test/console"]
extraEnv: [{name: SERVESCOPE_EMBED_ORIGIN, value: "https://portal.example.test"}]
agent: {enabled: true, token: {existingSecret: tokens, key: agent}, podLabels: {team: chat}}`, store.Address, manager.Address))
	if r.has("/api/v1", "secrets/servescope-token") || r.has("/api/v1", "persistentvolumeclaims/servescope") {
		t.Error("the chart made a token or a volume that is not used")
	}
	agent := r.runAgent(programs)
	if status := agent.Get(cacheroute.SnapshotRoute).Status; status != http.StatusUnauthorized {
		t.Errorf("without its token the agent answers %d", status)
	}
	agents := strings.Replace(agent.URL, "127.0.0.1", "[127.0.0.0/8]", 1)
	r.createSecret("http", map[string]string{"http.yaml": `[{prefix: "` + agents + `", bearer_token_file: ../agent/token}]`})
	c := r.runConsole(t.TempDir(), programs, "for people")
	c.wantOneEngineWithItsHost("engine-in-with-secrets")
	wantPhrases(t, c.Body("/"), `href="/console/`)
	wantPhrases(t, c.Get("/embed/summary").Header.Get("Content-Security-Policy"), "https://portal.example.test")
	eventually(t, func() string { return lacking(strings.Join(store.Requests(), " "), "/api/v1/") })
	c.Submit("/api/v1/alerts/test")
	wantPhrases(t, fmt.Sprint(manager.Requests(), webhook.Requests()), "POST /api/v2/alerts", "POST /hook")
}

func testReleaseUpgrades(t *testing.T, r helmRelease) {
	r.install("")
	token, pod := r.secret("servescope-token")["token"], r.template(consoleWorkload)
	if len(token) < 32 {
		t.Errorf("the generated token is %q", token)
	}
	r.install("kubernetes: {namespaces: [upgraded]}\nthresholds: {kv_pressure: {usage: 0.8}}")
	if now := r.secret("servescope-token")["token"]; string(now) != string(token) {
		t.Errorf("the upgrade changed the token from %s to %s", token, now)
	}
	if fmt.Sprint(r.template(consoleWorkload).Metadata.Annotations) == fmt.Sprint(pod.Metadata.Annotations) {
		t.Error("new thresholds would not replace the pod")
	}
	wantPhrases(t, r.cluster.Do(http.MethodGet, r.path("/apis/apps/v1", consoleWorkload), ""), `"replicas":1`, `"strategy":{"type":"Recreate"}`)
	r.wantGrants(map[string]string{r.namespace: listAndWatchPods, "default": ""})

	r.install("kubernetes: {enabled: false}")
	r.wantGrants(map[string]string{r.namespace: ""})
	wantNoPhrases(t, r.template(consoleWorkload).json, "--kubernetes", `"automountServiceAccountToken":true`)

	r.helm("", "uninstall", "servescope")
	var claim struct {
		Metadata struct{ DeletionTimestamp string }
	}
	r.get("/api/v1", "persistentvolumeclaims/servescope", &claim)
	if claim.Metadata.DeletionTimestamp != "" || r.has("/apis/apps/v1", consoleWorkload) {
		t.Error("removal must keep the volume, and nothing else")
	}
	r.install("") // takes the volume up again
}

// testPodSecurity lets the API server's own admission judge the pods.
func testPodSecurity(t *testing.T, r helmRelease) {
	r.cluster.Do(http.MethodPost, "/api/v1/namespaces", `{"metadata":{"name":"restricted","labels":{"pod-security.kubernetes.io/enforce":"restricted"}}}`)
	for _, step := range []struct{ agent, refusal string }{
		{"hostPID: false, hostSys: false", ""},
		{"hostSys: false", "hostPID"},
		{"hostPID: false", "hostPath"},
		{"hostPID: false, hostSys: false, privileged: true", "privileged"},
	} {
		r.install("kubernetes: {namespaces: [restricted]}\nagent: {enabled: true, " + step.agent + "}")
		r.cluster.Do(http.MethodPost, r.path("/api/v1", "pods?dryRun=All"), r.template(consoleWorkload).asPod())
		status, reply := r.cluster.DoAs(r.cluster.AdminToken, http.MethodPost, r.path("/api/v1", "pods?dryRun=All"), r.template(agentWorkload).asPod())
		if (status == http.StatusCreated) != (step.refusal == "") || !strings.Contains(reply, step.refusal) {
			t.Errorf("an agent with {%s}: %d %s", step.agent, status, reply)
		}
	}
}

func TestChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	for values, cause := range map[string]string{
		"":                                     "build an image with 'task image'",
		imageValues + "agnet: {enabled: true}": "agnet",
		imageValues + "kubernetes: {namespaces: ['a,b']}":                                                                  "/kubernetes/namespaces/0",
		imageValues + "prometheus: {selector: '{a=\"b\"}'}":                                                                "prometheus.selector needs prometheus.url",
		imageValues + "prometheus: {url: 'https://user:secret@store.example.test'}":                                        "must not hold credentials",
		imageValues + "alerts: {alertmanagers: ['user:secret@alerts.example.test']}":                                       "alerts.alertmanagers must not hold credentials",
		imageValues + "agent: {enabled: true}\nkubernetes: {enabled: false}":                                               "needs kubernetes.enabled",
		imageValues + "agent: {enabled: true, token: {existingSecret: t}}":                                                 "agent.token needs httpConfig",
		imageValues + "agent: {enabled: true, token: {existingSecret: servescope-token}}\nhttpConfig: {existingSecret: h}": "must not be the console's token",
	} {
		if out, err := runHelm(t, values, "template", "servescope", "./chart", "--values", "values.yaml"); err == nil || !strings.Contains(out, cause) {
			t.Errorf("%q: want a refusal with %q, got %v: %.300s", values, cause, err, out)
		}
	}
}

// wantGrants checks what the console's service account may do in each namespace.
func (r helmRelease) wantGrants(want map[string]string) {
	r.t.Helper()
	token := r.serviceAccountToken()
	for namespace, grants := range want {
		// The API server's authorizer sees a change a moment later.
		eventually(r.t, func() string {
			if got := r.grants(token, namespace); got != grants {
				return fmt.Sprintf("in %s the service account may %q, want %q", namespace, got, grants)
			}
			return ""
		})
	}
}

func (r helmRelease) serviceAccountToken() string {
	return r.cluster.ServiceAccountToken(r.namespace, r.template(consoleWorkload).Spec.ServiceAccountName)
}

// addEngine creates a namespace with a vLLM pod in it.
func (r helmRelease) addEngine(namespace string) {
	_, port, _ := net.SplitHostPort(newEngine(r.t, 0.5).Address)
	r.cluster.Do(http.MethodPost, "/api/v1/namespaces", `{"metadata":{"name":"`+namespace+`"}}`)
	addRunningPod(r.t, r.cluster, namespace, fmt.Sprintf(`{"metadata":{"name":"engine-in-%s","labels":{"team":"chat"}},"spec":{"nodeName":%q,
		"containers":[{"name":"vllm","image":"vllm/vllm-openai","command":["vllm","serve","m","--port",%q]}]}}`, namespace, chartNode, port))
}

// runAgent starts the DaemonSet's program, and creates its pod with the port that it got.
func (r helmRelease) runAgent(programs map[string]string) *console {
	pod := r.template(agentWorkload)
	agent := r.run(pod, r.t.TempDir(), programs)
	port := agent.URL[strings.LastIndex(agent.URL, ":")+1:]
	addRunningPod(r.t, r.cluster, r.namespace, strings.ReplaceAll(pod.asPod(), fmt.Sprint(`"containerPort":`, pod.Spec.Containers[0].Ports[0].ContainerPort), `"containerPort":`+port))
	return agent
}

// runConsole starts the Deployment's program as its service account, and checks that it demands the token.
func (r helmRelease) runConsole(root string, programs map[string]string, token string) *console {
	r.t.Helper()
	pod := r.template(consoleWorkload)
	c := r.run(pod, root, programs, "--kubeconfig", r.cluster.Kubeconfig(r.serviceAccountToken(), r.namespace), "--poll", minPoll.String())
	if status := c.Get("/").Status; status != http.StatusUnauthorized {
		r.t.Errorf("without the token the console answers %d", status)
	}
	c.URL = strings.Replace(c.URL, "://", "://:"+strings.ReplaceAll(token, " ", "%20")+"@", 1)
	return c
}

// wantOneEngineWithItsHost waits until that pod is the only Instance, and has its node's figures from the agent.
func (c *console) wantOneEngineWithItsHost(pod string) {
	c.T.Helper()
	eventually(c.T, func() string {
		if all := c.Instances(""); len(all) != 1 || !strings.Contains(all[0].ID, pod) || all[0].CPUUsage == nil {
			return fmt.Sprintf("got %+v, want %s with its CPU usage\n%s", all, pod, &c.log)
		}
		return ""
	})
}
