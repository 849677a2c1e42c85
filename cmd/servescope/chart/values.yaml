# The image that "task image" builds, once you have pushed it. The repository and the tag are required.
image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# Finding engines, routers and agents among the pods.
kubernetes:
  enabled: true
  # Each gets a Role. Without any, a ClusterRole covers all namespaces.
  namespaces: []
  # A label selector, such as team=chat. The agents must match it too: see agent.podLabels.
  selector: ""

# A store to read engines and exporters from.
prometheus:
  url: ""
  # Such as {namespace="prod"}.
  selector: ""

# Where findings are sent. For the links in them, add --public-url to extraArgs.
alerts:
  # URLs, one for each member of an Alertmanager cluster.
  alertmanagers: []
  # A Secret with one or more webhook URLs under this key, separated by white space.
  webhooks:
    existingSecret: ""
    key: urls

# The token that the console demands. Without a Secret of your own, the chart generates one.
token:
  existingSecret: ""
  key: token

# A Secret with the --http-config file under this key. All its keys become files in /etc/servescope/http.
httpConfig:
  existingSecret: ""
  key: config.yaml

# The content of the --thresholds file.
thresholds: {}

# More flags, such as --public-url=https://ops.example.com/servescope.
extraArgs: []
# More variables, in a container's format. Give a URL that holds a password this way, from a Secret.
extraEnv: []

persistence:
  # Without it, history is lost with the pod.
  enabled: true
  existingClaim: ""
  # Empty is the cluster's default.
  storageClass: ""
  # --retention-size is 10GiB. Imports and the past read from a store come on top of that.
  size: 20Gi

service:
  type: ClusterIP
  port: 8202
  annotations: {}

# Memory grows with the fleet, so there is no limit by default.
resources:
  requests: {cpu: 100m, memory: 256Mi}
# Set these to null where the cluster assigns the ids.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

# The host agent, as a DaemonSet.
agent:
  enabled: false
  port: 9201
  # The class of NVIDIA's runtime, often "nvidia". Leave it empty where that is the default runtime.
  runtimeClassName: ""
  # To see engines' processes, and whose a GPU's processes are.
  hostPID: true
  # Mounts the host's /sys read-only, to see its network cards.
  hostSys: true
  # Runs as root with every device and capability: for the kernel log, engines' CPU limits and MIG.
  privileged: false
  # The token that the agent demands. The console must send it, through httpConfig.
  token:
    existingSecret: ""
    key: token
  # Lets only the console connect.
  networkPolicy:
    enabled: true
    # More peers, in a NetworkPolicy's format, such as Prometheus.
    extraFrom: []
  extraArgs: []
  extraEnv: []
  resources:
    requests: {cpu: 10m, memory: 64Mi}
  # Under hostPID, a process can read and signal others of its user, so this is not the common 65532.
  podSecurityContext:
    runAsUser: 59201
    runAsGroup: 59201
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  affinity: {}
  priorityClassName: ""
