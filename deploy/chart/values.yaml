# Each "# --" comment describes the value under it. `cargo xtask generate` makes the schema and the manual from them.
image:
  # -- The image that holds both programs. The default is the name in the archive that `cargo xtask image` builds
  repository: localhost/nodevouch
  # -- The image's tag. Empty for the chart's appVersion
  tag: ""
  # -- The image's digest, such as sha256:..., in place of the tag
  digest: ""
  # -- Always, IfNotPresent or Never
  pullPolicy: IfNotPresent
# -- Secrets for pulling the image, as a list of {name: ...}
imagePullSecrets: []
# -- Install and upgrade the CRDs. They are kept on uninstall
installCRDs: true
# -- The format of log lines: text or json
logFormat: text
# -- The lowest level to log: error, warn, info or debug
logLevel: info

# -- The facts that become labels under facts.nodevouch.io/
factLabels: [hostname, kernel.version, os.id, os.version]
# -- Set the label that holds each Node's name
nameLabel: true
# -- How long a Node stays verified after its NodeReport is deleted
reportGrace: 15m
# -- How long a key stays after its rule is deleted or no longer names it. A renamed rule takes over in this time
ruleRemovalDelay: 60s
# -- The key of the taint that is removed from verified nodes. The controller tolerates it
startupTaint: nodevouch.io/unverified
# -- Cordon the nodes that have a control-plane taint. The controller then tolerates cordons
markUnschedulable: false
# -- Also accept a kubelet's client certificate as proof of a node's name. Agents under systemd need this
acceptKubeletCertificates: false
# -- An agent is silent after this long with no report. Use at least three times the agents' interval
silentAfter: 15m
# -- Let the controller read every Service and EndpointSlice, for /v1/endpoints?service=
serviceEndpoints: false
# -- How old a TPM's last proof may be before its node is unproven, such as 1h. Empty for no limit
attestationMaxAge: ""
measuredBoot:
  # -- Have enrolled TPMs prove what their machines booted. It needs agents with a TPM, and makes the default of attestationMaxAge an hour
  enabled: false
# -- Treat a Node that has no NodeMachine as unproven, so that it keeps the startup taint and gets no certificate
requireMachines: false
join:
  # -- Let kube-controller-manager approve a kubelet's credential only once the controller has cleared it. It needs Kubernetes 1.30
  guard: false
  # -- Give a kubelet's credential to each machine that proves an enrolled TPM. It needs Kubernetes 1.30, and controller.nodeSelector must select control planes by a protected label
  enabled: false
servingCertificates:
  # -- Approve verified nodes' requests for kubelet serving certificates. The controller gets the right to do so only with this value
  approve: false
  # -- Allow a Node's name in its certificate if this regular expression matches the whole name. A NodeMachine's list overrides it
  namePattern: ""
  # -- Allow a Node's addresses in its certificate if they are in these ranges, such as 10.0.0.0/8
  addressRanges: []
  # -- Leave these ranges out of addressRanges, such as those of load balancers
  excludedRanges: []
  # -- Allow the DNS names in a Node's status that this regular expression matches whole. In it, ${name} stands for the Node's name
  dnsPattern: ""
  # -- The domain of the cluster's Services. No node gets a certificate for a name in it
  clusterDomain: cluster.local
# -- Log every change that would be made to a Node, and make none
dryRun: false
writable:
  # -- The labels that rules may set: keys, or prefixes that end in *
  labels: ["*"]
  # -- The taints that rules may set
  taints: []
  # -- The annotations that rules may set
  annotations: []
  # -- The extended resources that rules may set. If there are any, the controller gets the right to patch nodes/status
  resources: []
policy:
  # -- Add an admission policy that lets the controller change only its own keys and the writable ones. Before Kubernetes 1.30, this is ignored
  confine: true
  # -- Add an admission policy that stops kubelets from setting labels under nodevouch.io/ and facts.nodevouch.io/. The API server then checks every kubelet's write
  reserveLabels: false
  # -- Add an admission policy that lets a pod write only the NodeFeatures of its own Node. Before Kubernetes 1.30, this is ignored
  bindNodeFeatures: false
  # -- The service accounts that may still write any Node's NodeFeatures, each NAMESPACE/NAME
  nodeFeatureWriters: []
# -- Renew the leader's Lease in the API server's priority level for leader election. Before Kubernetes 1.29, this is ignored
flowSchema: true
brake:
  # -- Pause when a rule is about to remove its labels from many nodes at once
  enabled: true
  # -- The brake engages only if the labels would leave more than this many nodes
  nodes: 10
  # -- The brake engages only if they would leave more than this percentage of the nodes that have them
  percent: 25
  # -- The period over which the brake counts removals
  window: 10m
nfd:
  # -- Replace Node Feature Discovery. Unless you set writable.resources and writable.annotations, rules may then set every resource, and the annotations under feature.node.kubernetes.io/
  enabled: false
  # -- With nfd.enabled: run beside NFD and write none of its labels, so that doctor can list the differences
  compare: false
  # -- The options of NFD's worker, as in its chart's worker.config
  config: {}
  # -- The namespaces whose NodeFeatures count. Empty for all
  featureNamespaces: []
  # -- Install the CRDs of NodeFeatureRules and NodeFeatures, unless the cluster already has them. They are kept on uninstall
  installCRD: true
  mounts:
    # -- Mount features.d, where vendors' programs write labels. The kubelet creates a missing folder. On a read-only root it cannot, so turn off each mount that such hosts lack
    featureFiles: true
    # -- Mount /boot, for the kernel's config
    boot: true
    # -- Mount /lib/modules, for the kernel's config and its built-in modules
    modules: true
    # -- Mount /usr/src, for hosts that keep the kernel's config only there
    usrSrc: false
    # -- Mount /usr/lib, for hosts that keep the kernel's config only there
    usrLib: false
hosts:
  # -- NAMESPACE/NAME of a ConfigMap in which to keep a hosts file of verified nodes. Empty for none
  configMap: ""
  # -- Put Node names with dots in the hosts file if they are under one of these domains
  domains: []
  # -- Static records for the hosts file, each NAME=ADDRESS
  records: []
tls:
  # -- More names or addresses for the serving certificate
  extraNames: []
  # -- A Secret of yours with tls.crt, tls.key and ca.crt, in place of the controller's own CA
  existingSecret: ""
  certManager:
    # -- Have cert-manager issue the serving certificate. The issuer must fill in ca.crt
    enabled: false
    # -- The issuer, as {name: ..., kind: ...}
    issuerRef: {}

controller:
  # -- The number of replicas. All take reports and queries, and one of them writes Nodes
  replicas: 2
  # -- The priority class of its pods
  priorityClassName: system-cluster-critical
  # -- Requests and limits, which fit 5,000 nodes with every feature on
  resources:
    requests: {cpu: 20m, memory: 80Mi}
    limits: {memory: 160Mi}
  # -- Where the controller may run. Those nodes can get its token, so choose nodes that you trust
  nodeSelector:
    kubernetes.io/os: linux
  # -- More tolerations. It always has those for control planes, the startup taint, an external cloud provider's taint, and each key in writable.taints that is no prefix
  tolerations: []
  # -- The pods' affinity. By default they prefer control planes, and different nodes
  affinity: {}
  # -- Keep one replica running while nodes are drained, if there are several
  podDisruptionBudget: true
  # -- Labels for its pods
  podLabels: {}
  # -- Annotations for its pods
  podAnnotations: {}
  # -- More flags
  extraArgs: []

agent:
  # -- Run the DaemonSet
  enabled: true
  # -- Use the host's network and mounts. With false, the agent meets Pod Security restricted, but reports no hostname and fewer facts
  hostAccess: true
  # -- Mount /boot, for hosts that keep their kernel's config only there
  mountBoot: false
  # -- Mount /lib/modules, for the whole list of the modules that are built into the kernel
  mountModules: false
  # -- A folder of local facts on the host. It is created where it is missing. Empty for none, or in NFD mode for NFD's features.d
  localFactsDir: ""
  tpm:
    # -- Prove each node's TPM
    enabled: false
    # -- The TPM's device, in the container
    device: /dev/tpmrm0
    # -- A Secret whose key "password" has the password of the TPMs' endorsement hierarchy. Empty for none
    passwordSecret: ""
    # -- The labels of the nodes that have a TPM. They get a DaemonSet of their own. Empty for all nodes
    nodeSelector: {}
    # -- Reach the device as a privileged container. Turn this off where a device plugin hands it over
    privileged: true
    # -- The ID of the host's group that may open the device, usually that of tss. With 0, a privileged agent runs as root
    group: 0
    # -- More resource limits. Put the device plugin's resource here
    resources: {}
  # -- The priority class of its pods
  priorityClassName: system-node-critical
  # -- Requests and limits. The limit leaves room for the probe, which is a second process
  resources:
    requests: {cpu: 2m, memory: 8Mi}
    limits: {memory: 32Mi}
  # -- Where the agent runs
  nodeSelector:
    kubernetes.io/os: linux
  # -- The agent's tolerations
  tolerations:
    - operator: Exists
  # -- The agent's affinity
  affinity: {}
  # -- How the DaemonSet is updated. No label is lost while an agent is down
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 10%}
  # -- Labels for its pods
  podLabels: {}
  # -- Annotations for its pods
  podAnnotations: {}
  # -- More flags
  extraArgs: []

networkPolicy:
  # -- Add a NetworkPolicy that allows traffic to the controller's two ports, and from it to the API server
  enabled: false
  # -- Who may reach HTTPS, as NetworkPolicy peers. Empty for anyone. Agents call from their nodes' addresses
  httpsFrom: []
  # -- Who may reach probes and metrics, as NetworkPolicy peers. Empty for anyone
  adminFrom: []
  # -- The ports of the API server
  apiServerPorts: [443, 6443]
serviceMonitor:
  # -- Make a ServiceMonitor for the Prometheus operator
  enabled: false
  # -- The labels by which Prometheus selects the ServiceMonitor and the PrometheusRule
  labels: {}
  # -- The time between scrapes
  interval: 60s
prometheusRule:
  # -- Make a PrometheusRule with the alerts
  enabled: false
openshift:
  # -- Make a SecurityContextConstraints for the agent, and leave the controller's user to OpenShift
  enabled: false
# -- Make the ResourceQuota without which GKE refuses critical pods outside kube-system
criticalPodsQuota: false
