#!/usr/bin/env bash
# One whole node: containerd, a kubelet and kube-proxy. The test starts this in network, mount, UTS and PID namespaces
# of its own, so nothing here reaches the machine, and it all ends with this script.
set -euo pipefail
folder=$1 name=$2 host=$3 index=$4 kubelet=$5 kube_proxy=$6
shift 6

hostname "$host"
for path in /run /var/lib /var/log; do
    mkdir -p "$folder/root$path"
    mount --bind "$folder/root$path" "$path"
done
mount --make-rshared /

# A kubelet rewrites these machine-wide settings unless they already read as it wants.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file="$folder/sysctl-$(basename "${setting%=*}")"
    echo "${setting#*=}" >"$file"
    if [ -e "/proc/sys/${setting%=*}" ]; then mount --bind "$file" "/proc/sys/${setting%=*}"; fi
done
echo 1 >/proc/sys/net/ipv4/ip_forward

mkdir -p "$folder/cni"
cat >"$folder/cni/10-test.conflist" <<END
{"cniVersion": "1.0.0", "name": "test", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.78.$index.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
cat >"$folder/containerd.toml" <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "native"
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "$folder/cni"
END
cat >"$folder/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {x509: {clientCAFile: $folder/../ca.crt}}
serverTLSBootstrap: true
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0%}
volumePluginDir: /var/lib/volume-plugins
clusterDNS: [10.77.0.1]
clusterDomain: cluster.local
resolvConf: ""
END

# The cluster's CA has also signed the certificate of the test's registry.
SSL_CERT_FILE="$folder/../ca.crt" containerd --config "$folder/containerd.toml" >"$folder/containerd.log" 2>&1 &
until ctr version >/dev/null 2>&1; do sleep 0.1; done
for image in "$@"; do ctr --namespace k8s.io images import --snapshotter native "$image"; done
"$kube_proxy" --kubeconfig "$folder/../admin.kubeconfig" --hostname-override "$name" --cluster-cidr 10.78.0.0/16 \
    --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0 \
    --oom-score-adj 0 >"$folder/kube-proxy.log" 2>&1 &
credential=(--kubeconfig "$folder/../system-node-$name.kubeconfig")
if [ -e "$folder/join.sh" ]; then
    # This node has no credential yet. Nor has it a systemd, which would start the kubelet once kubeadm has given it one.
    cp -a /etc "$folder/root/etc"
    mount --bind "$folder/root/etc" /etc
    mkdir -p /var/lib/tpm
    mount --bind "$folder/tpm" /var/lib/tpm
    mount --bind "$folder/tpm/host/sys/kernel/security" /sys/kernel/security
    (bash -eu "$folder/join.sh" && echo "kubeadm has ended" && sleep infinity) &
    until [ -e /etc/kubernetes/bootstrap-kubelet.conf ] && [ -e /var/lib/kubelet/config.yaml ]; do sleep 0.1; done
    credential=(--bootstrap-kubeconfig /etc/kubernetes/bootstrap-kubelet.conf --kubeconfig /etc/kubernetes/kubelet.conf
        --rotate-certificates --register-with-taints nodevouch.io/unverified:NoSchedule)
fi
"$kubelet" --config "$folder/kubelet.yaml" "${credential[@]}" --hostname-override "$name" --node-ip "10.77.0.1$index" &
wait -n
